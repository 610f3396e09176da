"""The figures that describe a dependency treebank."""

from typing import Any

from rllib_parse.core.references import reference_results
from rllib_parse.envs.dependency.packed import PackedDependencyEnv


def treebank_stats(env: PackedDependencyEnv) -> dict[str, Any]:
    trees = [env.task.examples[index].tree for index in env.examples]
    results = reference_results(env)
    return {
        "name": env.task.name,
        "trees": len(trees),
        "splits": env.task.split_sizes(),
        "tokens": sum(len(tree.words) for tree in trees),
        "labels": len(set(env.vocabulary.labels)),
        "longest_sentence": max(len(tree.words) for tree in trees),
        "non_projective": results["oracle"]["non_projective"],
        "optimal_return": results["oracle"]["optimal_return"],
        "random_return": results["random"]["return"],
        "baselines": results,
        "selection": env.task.selection,
    }

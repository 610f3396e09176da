"""The baselines and the corpus statistics of a latent-tree task."""

from collections import Counter

import numpy as np

from rllib_parse.core.metrics import summarise
from rllib_parse.core.play import play
from rllib_parse.core.references import random_player
from rllib_parse.envs.latent.packed import PackedLatentEnv
from rllib_parse.utils.types import Results


def baselines(env: PackedLatentEnv) -> dict[str, Results]:
    """Returns the results of two baselines.

    `majority` predicts the most common label of the train split. `random` builds random trees, and has no
    classifier, and so no accuracy or return.
    """
    examples, metrics = env.task.examples, env.task.family.metrics
    train = [example for example in examples if example.split == "train"] or examples
    [(majority_label, _)] = Counter(example.label for example in train).most_common(1)
    predictions = [
        {"right_labels": int(examples[index].label == majority_label), "labelled": 1}
        for index in env.examples
    ]
    rng = np.random.default_rng(0)
    played = play(env, lambda played_env: random_player(played_env, rng), description="Playing at random")
    for episode in played:
        del episode["return"]
    return {"majority": summarise(predictions, metrics), "random": summarise(played, metrics)}


def text_stats(env: PackedLatentEnv) -> Results:
    """Returns the size of the environment's split, and the results of the baselines on it."""
    examples = [env.task.examples[index] for index in env.examples]
    return {
        "name": env.task.name,
        "examples": len(examples),
        "splits": env.task.split_sizes(),
        "tokens": sum(example.length for example in examples),
        "longest_sentence": max(example.length for example in examples),
        "labels": len({example.label for example in examples}),
        "with_trees": sum(bool(example.tree) for example in examples),
        "baselines": baselines(env),
        "selection": env.task.selection,
    }

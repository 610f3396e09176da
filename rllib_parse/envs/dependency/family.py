"""The `Family` object through which commands and algorithms reach the dependency environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rllib_parse.core.abilities import ParseRequest, Parses
from rllib_parse.core.family import Family
from rllib_parse.core.metrics import Metrics, Score, percentage
from rllib_parse.core.packed import Packed
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.task import require_unchanged
from rllib_parse.envs.dependency.lifting import unmarked
from rllib_parse.envs.dependency.options import DependencyOptions, DependencyTaskOptions
from rllib_parse.envs.dependency.task import DependencyTask, build_task
from rllib_parse.utils.types import Results

if TYPE_CHECKING:
    from rllib_parse.core.abilities import Agent
    from rllib_parse.envs.dependency.packed import PackedDependencyEnv

SCORES = (
    Score("uas", ("right_heads", "tokens"), percentage),
    Score("las", ("right_arcs", "tokens"), percentage),
    Score("conll_uas", ("right_heads", "tokens"), percentage),
    Score("conll_las", ("right_relations", "tokens"), percentage),
)


class DependencyFamily(Family[DependencyTask, "PackedDependencyEnv"]):
    """Transition-based dependency parsing. Methods import Numba and torch only when they are called."""

    name = "dependency"
    env_id = "rllib_parse/Dependency-v0"
    task_class = DependencyTask
    task_options = DependencyTaskOptions
    episode_options = DependencyOptions
    presets = Path(__file__).parent / "presets"
    preset_keys = ("corpus",)
    metrics = Metrics(SCORES, counts=("non_projective", "unknown_labels"))
    # Every episode terminates, so training needs no step limit.
    defaults: ClassVar = {"encoder": "window", "train_step_limit": 0}

    def build_task(self, options: CorpusOptions) -> DependencyTask:
        return build_task(options.part(DependencyTaskOptions))

    def build_task_for(self, run_task: DependencyTask, options: CorpusOptions) -> DependencyTask:
        """Builds the task with the run's vocabulary, so that nothing is trained again."""
        require_unchanged(run_task, options, ("raw_text", "pretrained", "crossing"))
        return build_task(options.part(DependencyTaskOptions), run_task.grammar)

    def make_packed(self, **keywords: Any) -> "PackedDependencyEnv":
        from rllib_parse.envs.dependency.packed import PackedDependencyEnv

        return PackedDependencyEnv(**keywords)

    def pack(self, padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
        from rllib_parse.envs.dependency.environment import pack

        return pack(padded)

    def encoders(self) -> Mapping[str, type]:
        from rllib_parse.envs.dependency.model import WideWindowModel, WindowModel
        from rllib_parse.envs.dependency.tagging_model import TaggingModel

        return {"window": WindowModel, "wide": WideWindowModel, "tagging": TaggingModel}

    def baselines(self, env: "PackedDependencyEnv") -> dict[str, Results]:
        from rllib_parse.core.references import reference_results

        return reference_results(env)

    def stats(self, env: "PackedDependencyEnv") -> Results:
        """Returns the size of the treebank's split, and the results of the baselines on it."""
        trees = [env.task.examples[index].tree for index in env.examples]
        baselines = self.baselines(env)
        return {
            "name": env.task.name,
            "trees": len(trees),
            "splits": env.task.split_sizes(),
            "tokens": sum(len(tree.words) for tree in trees),
            "labels": len(set(map(unmarked, env.vocabulary.labels))),
            "longest_sentence": max(len(tree.words) for tree in trees),
            "non_projective": baselines["oracle"]["non_projective"],
            "optimal_return": baselines["oracle"]["optimal_return"],
            "random_return": baselines["random"]["return"],
            "baselines": baselines,
            "selection": env.task.selection,
        }

    def parse(self, policy: "Agent[PackedDependencyEnv]", request: ParseRequest) -> Parses:
        from rllib_parse.envs.dependency.parse import parse_sentences

        return parse_sentences(policy, request)

    def remarks(self, results: Results) -> list[str]:
        remarks = {
            "non_projective": "trees are non-projective. They are scored like the rest.",
            "unknown_labels": "arcs have a label that the parser was not trained with, and count as wrong.",
        }
        return [f"{results[name]} {remark}" for name, remark in remarks.items() if results.get(name)]


DEPENDENCY = DependencyFamily()

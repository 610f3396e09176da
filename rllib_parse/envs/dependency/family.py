"""The dependency family, as shared code knows it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rllib_parse.core.family import Family, Results
from rllib_parse.core.metrics import Metrics, Score, percentage
from rllib_parse.core.packed import Packed
from rllib_parse.core.parses import ParseRequest, Parses
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.envs.dependency.options import DependencyOptions, DependencyTaskOptions
from rllib_parse.envs.dependency.task import DependencyTask, build_task

if TYPE_CHECKING:
    from rllib_parse.envs.dependency.packed import PackedDependencyEnv

SCORES = (
    Score("uas", ("right_heads", "tokens"), percentage),
    Score("las", ("right_arcs", "tokens"), percentage),
    Score("conll_uas", ("right_heads", "tokens"), percentage),
    Score("conll_las", ("right_relations", "tokens"), percentage),
)


class DependencyFamily(Family[DependencyTask, "PackedDependencyEnv"]):
    name, env_id, task_class = "dependency", "rllib_parse/Dependency-v0", DependencyTask
    task_options, episode_options = DependencyTaskOptions, DependencyOptions
    presets, metrics = (
        Path(__file__).parent / "presets",
        Metrics(SCORES, counts=("non_projective", "unknown_labels")),
    )
    # Its episodes always end, so none needs cutting short.
    defaults: ClassVar = {"encoder": "window", "train_step_limit": 0}

    preset_keys = ("corpus",)

    def build_task(self, options: CorpusOptions) -> DependencyTask:
        return build_task(options)

    def make_packed(self, **keywords: Any) -> "PackedDependencyEnv":
        from rllib_parse.envs.dependency.packed import PackedDependencyEnv

        return PackedDependencyEnv(**keywords)

    def pack(self, padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
        from rllib_parse.envs.dependency.environment import pack

        return pack(padded)

    def encoders(self) -> Mapping[str, type]:
        from rllib_parse.envs.dependency.model import WideWindowModel, WindowModel

        return {"window": WindowModel, "wide": WideWindowModel}

    def baselines(self, env: "PackedDependencyEnv") -> dict[str, Results]:
        from rllib_parse.core.references import reference_results

        return reference_results(env)

    def stats(self, env: "PackedDependencyEnv") -> Results:
        from rllib_parse.envs.dependency.stats import treebank_stats

        return treebank_stats(env)

    def parse(self, policy: Any, request: ParseRequest) -> Parses:
        from rllib_parse.envs.dependency.parse import dependency_parses

        return dependency_parses(policy, request)

    def remarks(self, results: Results) -> list[str]:
        remarks = {
            "non_projective": "trees are non-projective. They are scored like the rest.",
            "unknown_labels": "arcs have a label that the parser was not trained with, and count as wrong.",
        }
        return [f"{results[name]} {remark}" for name, remark in remarks.items() if results.get(name)]


DEPENDENCY = DependencyFamily()

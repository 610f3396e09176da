"""The latent family, as shared code knows it."""

from collections.abc import Mapping, Sequence
from operator import truediv
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rllib_parse.core.family import Family, Results
from rllib_parse.core.metrics import Metrics, Score, percentage
from rllib_parse.core.packed import Packed
from rllib_parse.core.parses import ParseRequest, Parses
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.envs.latent.options import (
    LatentModelOptions,
    LatentOptions,
    LatentTaskOptions,
    LatentVectorOptions,
)
from rllib_parse.envs.latent.task import LatentTask

if TYPE_CHECKING:
    from rllib_parse.envs.latent.packed import PackedLatentEnv

SCORES = (
    Score("accuracy", ("right_labels", "labelled"), percentage),
    Score("f1", ("found_phrases", "given_phrases"), truediv),
    Score("left_f1", ("left_phrases", "phrases"), truediv, higher_is_better=None),
    Score("right_f1", ("right_phrases", "phrases"), truediv, higher_is_better=None),
    Score("depth", ("mean_depth", "texts"), truediv, higher_is_better=None),
)


class LatentFamily(Family[LatentTask, "PackedLatentEnv"]):
    name, env_id, task_class = "latent", "rllib_parse/Latent-v0", LatentTask
    task_options, episode_options = LatentTaskOptions, LatentOptions
    model_options, vector_options = LatentModelOptions, LatentVectorOptions
    presets, has_oracle = Path(__file__).parent / "presets", False
    preset_keys = ("corpus",)
    metrics = Metrics(SCORES, objective="accuracy", higher_is_better=True)
    # Its only reward comes at the end, so no episode is cut short and nothing is discounted.
    defaults: ClassVar = {
        "algo": "ppo",
        "train_step_limit": 0,
        "gamma": 1.0,
        "td_lambda": 1.0,
    }

    def build_task(self, options: CorpusOptions) -> LatentTask:
        from rllib_parse.envs.latent.corpus import read_examples

        assert isinstance(options, LatentTaskOptions)
        examples = read_examples(options)
        if options.trees_from:
            from rllib_parse.envs.latent.trained import with_trees_from

            examples = with_trees_from(options.trees_from, examples)
        return LatentTask.of(examples, options)

    def make_packed(self, **keywords: Any) -> "PackedLatentEnv":
        from rllib_parse.envs.latent.packed import PackedLatentEnv

        return PackedLatentEnv(**keywords)

    def pack(self, padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
        from rllib_parse.envs.latent.environment import pack

        return pack(padded)

    def encoders(self) -> Mapping[str, type]:
        from rllib_parse.envs.latent.model import LinearTreeModel, TreeModel

        return {"mlp": TreeModel, "linear": LinearTreeModel}

    def baselines(self, env: "PackedLatentEnv") -> dict[str, Results]:
        from rllib_parse.envs.latent.stats import baselines

        return baselines(env)

    def stats(self, env: "PackedLatentEnv") -> Results:
        from rllib_parse.envs.latent.stats import text_stats

        return text_stats(env)

    def parse(self, policy: Any, request: ParseRequest) -> Parses:
        from rllib_parse.envs.latent.parse import latent_parses

        return latent_parses(policy, request)

    def agreement(self, a: Sequence[Path], b: Sequence[Path]) -> dict[str, float]:
        from rllib_parse.envs.latent.trained import agreement

        return agreement(a, b)

    def read_word_vectors(self, task: LatentTask, options: Any) -> np.ndarray | None:
        from rllib_parse.data.vectors import load_vectors
        from rllib_parse.envs.latent.task import RESERVED

        if not options.vectors:
            return None
        words = task.grammar.words[len(RESERVED) :]
        found = load_vectors(options.vectors, words, options.hidden_size, task.options.get("encoding"))
        return np.concatenate([found[[-1] * len(RESERVED)], found[:-1]])

    def stand_in_vectors(self, task: LatentTask) -> None:
        """Its words learn vectors of their own, to which any given ones are added."""


LATENT = LatentFamily()

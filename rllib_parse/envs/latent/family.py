"""The `Family` object through which commands and algorithms reach the latent-tree environment."""

from collections.abc import Mapping, Sequence
from operator import truediv
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rllib_parse.core.abilities import ParseRequest, Parses
from rllib_parse.core.family import Family
from rllib_parse.core.metrics import Metrics, Score, percentage
from rllib_parse.core.packed import Packed
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.envs.latent.options import (
    LatentModelOptions,
    LatentOptions,
    LatentTaskOptions,
    LatentVectorOptions,
)
from rllib_parse.envs.latent.task import RESERVED, LatentTask
from rllib_parse.utils.types import Results

if TYPE_CHECKING:
    from rllib_parse.envs.latent.packed import PackedLatentEnv
    from rllib_parse.nn.policy import Policy

SCORES = (
    Score("accuracy", ("right_labels", "labelled"), percentage),
    Score("f1", ("found_phrases", "given_phrases"), truediv),
    Score("left_f1", ("left_phrases", "phrases"), truediv, higher_is_better=None),
    Score("right_f1", ("right_phrases", "phrases"), truediv, higher_is_better=None),
    Score("depth", ("mean_depth", "texts"), truediv, higher_is_better=None),
)


class LatentFamily(Family[LatentTask, "PackedLatentEnv"]):
    """Latent tree learning. Methods import Numba and torch only when they are called."""

    name = "latent"
    env_id = "rllib_parse/Latent-v0"
    task_class = LatentTask
    task_options = LatentTaskOptions
    episode_options = LatentOptions
    model_options = LatentModelOptions
    vector_options = LatentVectorOptions
    presets = Path(__file__).parent / "presets"
    preset_keys = ("corpus",)
    has_oracle = False
    metrics = Metrics(SCORES, objective="accuracy", higher_is_better=True)
    # The only reward comes at the end, so episodes are neither truncated nor discounted.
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
        return LatentTask.from_examples(examples, options)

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

    def parse(self, policy: "Policy", request: ParseRequest) -> Parses:
        from rllib_parse.envs.latent.parse import parse_texts

        return parse_texts(policy, request)

    def agreement(self, a: Sequence[Path], b: Sequence[Path]) -> dict[str, float]:
        from rllib_parse.envs.latent.trained import agreement

        return agreement(a, b)

    def read_word_vectors(self, task: LatentTask, options: Any) -> np.ndarray | None:
        """Returns a pretrained vector for each word id, [words, size], if the options name a file of them."""
        from rllib_parse.data.vectors import load_vectors

        if not options.vectors:
            return None
        words = task.grammar.words[len(RESERVED) :]
        vectors = load_vectors(options.vectors, words, options.hidden_size, task.options.get("encoding"))
        # The last row is the vector for unknown words, which all the reserved ids share.
        return np.concatenate([vectors[[-1] * len(RESERVED)], vectors[:-1]])

    def stand_in_vectors(self, task: LatentTask) -> None:
        """Returns None: the model learns embeddings, and pretrained vectors are only added to those."""


LATENT = LatentFamily()

"""The two readers that build a chart: a trained agent, and the least-effort policy under a grammar."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from rllib_parse.data.stimuli import Stimulus, Vocabulary
from rllib_parse.data.tree import Tree
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.forest import Forest
from rllib_parse.envs.chart.least_effort import LeastEffort
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.task import Task
from rllib_parse.reading.readers.chart.episodes import chart_episode
from rllib_parse.reading.readers.chart.readings import (
    PolicyFn,
    PolicyOutput,
    Reading,
    chart_measures,
    effort_after_mistakes,
    read_batch,
)
from rllib_parse.reading.readers.protocol import MAX_SHORT_TOKENS, MEASURES, Analysis, Parse
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Json, Results, Settings

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy

BATCH_SIZE = 128  # In sentences.


class ChartReader(ABC):
    """Implements `Reader` on the chart environment. Subclasses give the policy."""

    columns: tuple[str, ...] = MEASURES
    language_model: str | None = None
    version: str | None = None
    has_heavy_tail = False
    has_beam = False
    is_stochastic = False
    has_values = False  # Whether the policy has a critic, which `value_change` needs.
    has_goals = False  # Whether the policy is hierarchical, so that the viewer shows its goals.

    def __init__(self, env: PackedChartEnv) -> None:
        # Raises now if the grammar is too large, so that the error is not reported as one sentence's.
        _ = env.grammar.corners
        self.env = env
        self.task = env.task
        self.is_paced = env.options.reading == "self-paced"
        self.vocabulary: Vocabulary = env.grammar
        self.give_up_note = f"no step was left, or {env.options.word_budget} did not attach it"

    @abstractmethod
    def new_policy_fn(self) -> PolicyFn:
        """Returns the policy, with fresh state for one batch of episodes."""

    def check_limits(self, tokens: Sequence[str]) -> None:
        self.env.options.check_length(len(tokens))

    def read_all(
        self, sentences: Sequence[Sequence[str]], seed: Sequence[int] | None = None
    ) -> list[Reading]:
        readings = []
        for first in tracked(range(0, len(sentences), BATCH_SIZE), "Reading sentences"):
            readings += read_batch(
                self.env, self.new_policy_fn(), sentences[first : first + BATCH_SIZE], seed
            )
        return readings

    def measures(self, word_count: int, sentences: list[tuple[Stimulus, Reading]]) -> dict[str, np.ndarray]:
        readings = [
            (sentence, reading if sentence.is_finished else self._read_as_prefix(sentence.tokens, reading))
            for sentence, reading in sentences
        ]
        measures = chart_measures(self.env.grammar, word_count, readings)
        if not self.is_stochastic:
            del measures["entropy"]
        if not self.has_values:
            del measures["value_change"]
        return measures

    def _read_as_prefix(self, tokens: list[str], finished: Reading) -> Reading:
        """Reads a sentence again with one more token, so that it does not see the end at its last.

        The reader cannot look ahead, so it does not matter which token that is.
        """
        if len(tokens) == self.env.options.max_sentence:
            raise InputError(f"an unfinished sentence must be shorter than --max-sentence, {len(tokens)}")
        [reading] = read_batch(self.env, self.new_policy_fn(), [[*tokens, tokens[-1]]], finished.seed)
        return reading.before_token(len(tokens))

    def tags(self, tokens: Sequence[str], reading: Reading) -> list[str]:
        return []

    def analyses(self, tokens: Sequence[str], reading: Reading, tokens_read: int) -> list[Analysis]:
        return [Analysis(reading.tree, None)] if reading.tree else []

    def prefix_analyses(self, tokens: Sequence[str], reading: Reading) -> list[Analysis]:
        return []

    def episode(self, tokens: list[str]) -> Json:
        return chart_episode(self.env, self.new_policy_fn(), tokens, self.has_goals)

    def held_out(self, split: str) -> tuple[list[Parse], Results]:
        """Returns a split's parses, and the `effort` after right and wrong analyses in short sentences."""
        indices = self.task.indices(split)
        sentences = [self.env.prepared(index) for index in indices]
        readings = self.read_all([sentence.words for sentence in sentences])
        parses, short = [], []
        for index, sentence, reading in zip(indices, sentences, readings, strict=True):
            gold = cast(Tree, self.task.examples[index].tree)
            parses.append(Parse(gold, reading.tree, not reading.given_up, sentence.gold.is_derivable))
            if len(sentence.words) <= MAX_SHORT_TOKENS:
                short.append((sentence, reading))
        return parses, {"effort": effort_after_mistakes(short)}


class AgentReader(ChartReader):
    """Reads with a trained chart agent."""

    is_stochastic = True

    def __init__(self, policy: "Policy", **options: object) -> None:
        from rllib_parse.nn.interface import GoalModel

        # A user's sentences have no trees, and the gold target is the only one that builds no parse forest.
        env = policy.make_env(**(options | {"target": "gold", "split": "all"}))
        super().__init__(cast(PackedChartEnv, env))
        self.model = policy.model.eval()
        self.has_values = policy.has_values
        self.has_goals = isinstance(policy.model, GoalModel)

    def new_policy_fn(self) -> PolicyFn:
        from rllib_parse.nn.groups import softmax
        from rllib_parse.nn.policy import Actor

        actor = Actor(self.model, self.env, BATCH_SIZE)

        def evaluate(slots: np.ndarray) -> PolicyOutput:
            scores, values, observations = actor.infer(slots, self.has_values)
            return PolicyOutput(observations, softmax(scores, observations.candidates), values)

        return evaluate


class GrammarReader(ChartReader):
    """Reads with the least-effort policy, which needs a grammar and no training."""

    def __init__(self, grammar: Grammar, **options: object) -> None:
        settings: Settings = options | {"reading": "self-paced", "target": "gold", "end": "marked"}
        super().__init__(PackedChartEnv(Task(grammar), **settings))

    def check_limits(self, tokens: Sequence[str]) -> None:
        """Also refuses a sentence whose parse forest is too large, since the policy searches all of it."""
        super().check_limits(tokens)
        Forest(self.env.grammar, self.env.grammar.encode(tokens), self.env.options.max_forest)

    def new_policy_fn(self) -> PolicyFn:
        least_effort = LeastEffort(self.env)

        def evaluate(slots: np.ndarray) -> PolicyOutput:
            observations = self.env.observe(slots)
            probabilities = np.zeros(len(observations.candidates))
            probabilities[observations.candidates.offsets[:-1] + least_effort(slots)] = 1
            return PolicyOutput(observations, probabilities, None)

        return evaluate

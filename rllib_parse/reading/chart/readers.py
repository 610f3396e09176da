"""The two readers that build a chart: a trained agent, and least effort under a grammar."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rllib_parse.data.stimuli import Stimulus, Vocabulary
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.forest import Forest
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.task import Task
from rllib_parse.reading.chart.episodes import chart_episode
from rllib_parse.reading.chart.least_effort import LeastEffort
from rllib_parse.reading.chart.mistakes import effort_after_mistakes
from rllib_parse.reading.chart.readings import BATCH, Choices, Chooser, Reading, chart_measures, read_batch
from rllib_parse.reading.protocol import MEASURES, SHORT, Analysis, Parse
from rllib_parse.utils.progress import tracked

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy


class ChartReader(ABC):
    columns: tuple[str, ...] = MEASURES
    language_model: str | None = None
    version: str | None = None
    has_heavy_tail = has_beam = is_stochastic = has_values = has_goals = False

    def __init__(self, env: PackedChartEnv) -> None:
        _ = env.grammar.corners  # A grammar that is past a limit is no fault of one sentence.
        self.env, self.is_paced = env, env.options.reading == "self-paced"
        self.task: Any = env.task
        self.vocabulary: Vocabulary = env.grammar
        self.give_up_note = f"no step was left, or {env.options.word_budget} did not attach it"

    @abstractmethod
    def new_chooser(self) -> Chooser: ...

    def check_limits(self, tokens: Sequence[str]) -> None:
        self.env.options.check_length(len(tokens))

    def read_all(
        self, sentences: Sequence[Sequence[str]], seed: Sequence[int] | None = None
    ) -> list[Reading]:
        return [
            reading
            for first in tracked(range(0, len(sentences), BATCH), "Reading sentences")
            for reading in read_batch(self.env, self.new_chooser(), sentences[first : first + BATCH], seed)
        ]

    def measures(self, word_count: int, sentences: list[tuple[Stimulus, Reading]]) -> dict[str, np.ndarray]:
        has = {"entropy": self.is_stochastic, "value_change": self.has_values}
        found = chart_measures(self.env.grammar, word_count, sentences)
        return {name: values for name, values in found.items() if has.get(name, True)}

    def tags(self, tokens: Sequence[str], reading: Reading) -> list[str]:
        return []

    def analyses(self, tokens: Sequence[str], reading: Reading, read: int) -> list[Analysis]:
        return [Analysis(reading.tree, None)] if reading.tree else []

    def episode(self, tokens: list[str]) -> dict[str, Any]:
        return chart_episode(self.env, self.new_chooser(), tokens, self.has_goals)

    def held_out(self, split: str) -> tuple[list[Parse], dict[str, Any]]:
        numbers = self.task.indices(split)
        sentences = list(map(self.env.prepared, numbers))
        pairs = list(zip(sentences, self.read_all([one.words for one in sentences]), strict=True))
        parses = [
            Parse(self.task.examples[number].tree, reading.tree, not reading.given_up, one.gold.is_derivable)
            for number, (one, reading) in zip(numbers, pairs, strict=True)
        ]
        return parses, {
            "effort": effort_after_mistakes([pair for pair in pairs if len(pair[0].words) <= SHORT])
        }


class AgentReader(ChartReader):
    is_stochastic = True

    def __init__(self, policy: "Policy", **options: Any) -> None:
        from rllib_parse.nn.interface import GoalModel

        # A user's sentences have no trees, and a gold target is the one that needs no forest.
        super().__init__(
            cast(PackedChartEnv, policy.make_env(**(options | {"target": "gold", "split": "all"})))
        )
        self.model, self.has_values = policy.model.eval(), policy.has_values
        self.has_goals = isinstance(policy.model, GoalModel)

    def new_chooser(self) -> Chooser:
        from rllib_parse.nn.groups import softmax
        from rllib_parse.nn.policy import Actor

        actor = Actor(self.model, self.env, BATCH)

        def choose(slots: np.ndarray) -> Choices:
            scores, values, observations = actor.infer(slots, self.has_values)
            return Choices(observations, softmax(scores, observations.candidates), values)

        return choose


class GrammarReader(ChartReader):
    def __init__(self, grammar: Grammar, **options: Any) -> None:
        rules = {"reading": "self-paced", "target": "gold", "end": "marked"}
        super().__init__(PackedChartEnv(Task(grammar), **(options | rules)))

    def check_limits(self, tokens: Sequence[str]) -> None:
        """It searches the whole forest."""
        super().check_limits(tokens)
        Forest(self.env.grammar, self.env.grammar.encode(tokens), self.env.options.max_forest)

    def new_chooser(self) -> Chooser:
        player = LeastEffort(self.env)

        def choose(slots: np.ndarray) -> Choices:
            observations = self.env.observe(slots)
            chances = np.zeros(len(observations.candidates))
            chances[observations.candidates.offsets[:-1] + player(slots)] = 1
            return Choices(observations, chances, None)

        return choose

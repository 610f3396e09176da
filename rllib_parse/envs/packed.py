"""Chart episodes behind the packed protocol: the fast face, which Gymnasium's faces are built on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from rllib_parse.corpora.tree import Tree
from rllib_parse.envs import core, core_packing
from rllib_parse.envs.base_task import check_family
from rllib_parse.envs.options import EpisodeOptions, PlayOptions, TaskOptions
from rllib_parse.envs.problems import Problem
from rllib_parse.envs.protocol import OWN_SENTENCE, Packed, Status, Trajectory, check_trajectories
from rllib_parse.envs.task import Sentence, Task, as_words, build_task
from rllib_parse.errors import InputError
from rllib_parse.families import CHART, refuse_foreign
from rllib_parse.options import option
from rllib_parse.parsing.edges import Action
from rllib_parse.parsing.forest import Forest
from rllib_parse.parsing.grammar import Grammar
from rllib_parse.parsing.readout import read_tree

NO_CHOICES = np.empty(0, np.int32)


class ChartEnvOptions(TaskOptions, EpisodeOptions, PlayOptions):
    capacity: int | None = option(None, "The number of padded rows and action slots.", ge=2)


class PackedChartEnv:
    """Any number of chart episodes, each in a numbered slot. See `PackedEnv` for the protocol.

    The keywords are those of `ChartEnvOptions`. With `task=`, no corpus is read. `grammar=` takes a
    `Grammar` or a file, and `sentences=` takes the place of a corpus.
    """

    def __init__(
        self, task: Task | None = None, sentences: Sequence[Sentence] | None = None, **keywords: Any
    ) -> None:
        grammar = keywords.pop("grammar") if isinstance(keywords.get("grammar"), Grammar) else None
        refuse_foreign(CHART, keywords)
        self.options = options = ChartEnvOptions.checked(keywords)
        self.task = task or _own_task(options, grammar, sentences)
        check_family(self.task, CHART)
        self.grammar = self.task.grammar
        self.examples: Sequence[int] = self.task.indices(options.split) if self.task.examples else []
        names = [*EpisodeOptions.model_fields, "split", "step_limit", "capacity"]
        self.arguments = {"task": self.task, **{name: getattr(options, name) for name in names}}
        self.pool = core.new_pool(
            (options.reward_parse, options.reward_useful, options.reward_useless, options.reward_invalid),
            options.end == "marked",
            options.target == "gold",
            options.word_budget if options.reading == "self-paced" else 0,
            options.step_limit or core.NO_LIMIT,
            options.capacity or core.NO_LIMIT,
        )
        self._problems: dict[int, Problem] = {}
        self._playing: dict[int, tuple[int, Problem]] = {}  # By slot.

    def variant(self, **changes: Any) -> Self:
        """A new environment with no episodes, which shares this one's task and forests."""
        other = type(self)(**(self.arguments | changes))
        if "task" not in changes and changes.keys().isdisjoint(EpisodeOptions.model_fields):
            other._problems = self._problems
        return other

    def problem(self, example: int) -> Problem:
        if example not in self._problems:
            words, tree, *_ = self.task.examples[example]
            self._problems[example] = Problem(self.grammar, self.options, words, tree)
        return self._problems[example]

    def playing(self, slot: int) -> Problem:
        if slot not in self._playing:
            raise InputError(f"slot {slot} has no episode: reset it first")
        return self._playing[slot][1]

    def reset(self, slot: int, example: int) -> None:
        self._start(slot, example, self.problem(example), NO_CHOICES)

    def reset_to_sentence(self, slot: int, sentence: Sentence) -> None:
        self._start(slot, OWN_SENTENCE, Problem(self.grammar, self.options, as_words(sentence)), NO_CHOICES)

    def copy_from(self, source: Self, source_slot: int, slot: int) -> None:
        self._start(slot, *source._playing[source_slot], source.trajectory(source_slot).choices)

    def restart_from(self, source: Self, source_slot: int, slot: int = 0) -> None:
        """Puts the sentence that `source` is playing in `slot`, from its beginning."""
        self._start(slot, *source._playing[source_slot], NO_CHOICES)

    def _start(self, slot: int, example: int, problem: Problem, choices: np.ndarray) -> None:
        # A gap would leave slots that share one episode.
        for fresh in [*range(len(self._playing), slot), slot]:
            core.start(self.pool, fresh, self.grammar.tables, problem.symbols, *problem.targets, choices)
            self._playing[fresh] = example, problem

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        return core_packing.as_packed(core_packing.observe(self.pool, slots))

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(slots) != len(choices):
            raise InputError(f"{len(choices)} actions were given for {len(slots)} episodes")
        return core.step(self.pool, slots, choices)

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        return core.step_one(self.pool, slot, choice)

    def trajectory(self, slot: int) -> Trajectory:
        return Trajectory(self._playing[slot][0], core.summary(self.pool, slot)[0])

    def replay(self, trajectories: Sequence[Trajectory]) -> Packed[np.ndarray]:
        check_trajectories(trajectories)
        sentences = [self.problem(trajectory.example).symbols for trajectory in trajectories]
        sizes = [
            (len(words), len(one.choices), one.first)
            for words, one in zip(sentences, trajectories, strict=True)
        ]
        choices = np.concatenate([trajectory.choices for trajectory in trajectories], dtype=np.int32)
        arrays = core_packing.replay(
            self.pool, self.grammar.tables, np.concatenate(sentences), choices, np.array(sizes)
        )
        return core_packing.as_packed(arrays)

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        return core.reference_costs(self.pool, slots)

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        """A sentence with no parse has no optimal return, and so no regret: both are NaN."""
        choices, total, status, masked = core.summary(self.pool, slot)
        problem = self.playing(slot)
        optimal = self.options.optimal_return(problem.optimal_steps) if problem.optimal_steps else math.nan
        found = {
            "return": total,
            "steps": len(choices),
            "optimal_return": optimal,
            "regret": optimal - total,
            "unfinished": int(status != Status.PARSED),
            "masked_actions": masked,
        }
        if self.options.reading == "self-paced":
            found["gave_up"] = int(len(self.words_given_up(slot)) > 0)
        if detailed and problem.tree:
            gold = problem.gold.brackets if self.options.target == "gold" else problem.tree.brackets()
            tree = self.tree(slot)
            built = tree.brackets() if tree else gold - gold
            found |= {"matched": (gold & built).total(), "built": built.total(), "gold": gold.total()}
        return found

    def words_given_up(self, slot: int) -> list[int]:
        return core.words_given_up(self.pool, slot).tolist()

    def action_counts(self, slots: np.ndarray) -> np.ndarray:
        """By slot, how many scan, predict and complete actions are licensed."""
        return core.counts(self.pool, slots)

    def shortest_finish(self, slot: int, forest: Forest | None = None) -> tuple[int | float, np.ndarray]:
        """The steps to go, which are infinite if there is no parse, and the choices that keep to them."""
        problem = self.playing(slot)
        if self.options.target == "gold" and not forest:
            steps, chosen = core.finish_gold(self.pool, slot)
            return (steps if problem.optimal_steps else math.inf), np.flatnonzero(chosen)
        steps, chosen = core.finish(self.pool, slot, (forest or problem.forest).compiled)
        return (steps if steps >= 0 else math.inf), np.flatnonzero(chosen)

    def actions(self, slot: int) -> list[Action]:
        """By choice."""
        words = self.playing(slot).words
        _, edges, candidates, _ = core.view(self.pool, slot)
        edge_rows = edges.tolist()
        return [Action.from_row(row, edge_rows, self.grammar, words) for row in candidates.tolist()]

    def status(self, slot: int) -> Status:
        return Status(core.summary(self.pool, slot)[2])

    def tree(self, slot: int) -> Tree | None:
        if self.status(slot) != Status.PARSED:
            return None
        return read_tree(core.chart_of(self.pool, slot), self.grammar, self.playing(slot).words)

    def why_unfinished(self, slot: int) -> str | None:
        match self.status(slot):
            case Status.STUCK if given_up := self.words_given_up(slot):
                return f"gave up at word {given_up[0] + 1}, {self.playing(slot).words[given_up[0]]!r}"
            case Status.STUCK:
                return f"nothing is licensed: {self.playing(slot).why_no_parse()}"
            case Status.STEP_LIMIT:
                return f"step_limit={self.options.step_limit} was reached"
            case Status.CAPACITY:
                return f"the chart or its actions outgrew capacity={self.options.capacity}"
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        episodes = [
            (slot, *playing, self.trajectory(slot).choices) for slot, playing in self._playing.items()
        ]
        return partial(type(self), **self.arguments), (), episodes

    def __setstate__(self, episodes: list[tuple[int, int, Problem, np.ndarray]]) -> None:
        for episode in episodes:
            self._start(*episode)


def _own_task(
    options: ChartEnvOptions, grammar: Grammar | None, sentences: Sequence[Sentence] | None
) -> Task:
    if grammar is None and options.grammar:
        grammar = Grammar.from_file(options.grammar)
    if grammar and (sentences is not None or "corpus" not in options.model_fields_set):
        return Task.from_sentences(grammar, sentences or ())
    task = build_task(options.model_copy(update={"grammar": None}))
    if sentences is not None:
        return Task.from_sentences(task.grammar, sentences)
    return replace(task, grammar=grammar) if grammar else task

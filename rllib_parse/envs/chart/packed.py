"""Chart episodes behind the packed protocol. Gymnasium's environments are built on it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from rllib_parse.core.base_env import BasePackedEnv, check_choices
from rllib_parse.core.common_options import PlayOptions
from rllib_parse.core.metrics import episode_metrics
from rllib_parse.core.options import option
from rllib_parse.core.packed import Packed
from rllib_parse.core.protocol import (
    OWN_SENTENCE,
    LabelledState,
    Sentence,
    Status,
    Trajectory,
    check_trajectories,
)
from rllib_parse.core.task import as_words
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_scores import BRACKET_TALLIES, EVALB_TALLIES, bracket_tallies, evalb_tallies
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.inventing import with_invented
from rllib_parse.envs.chart.kernels import packing, stepping
from rllib_parse.envs.chart.kernels.edges import Action
from rllib_parse.envs.chart.kernels.forest import Forest
from rllib_parse.envs.chart.kernels.grammar_rows import GrammarTable, LiveGrammars
from rllib_parse.envs.chart.kernels.hindsight import hindsight_costs
from rllib_parse.envs.chart.kernels.oracle import SHORTEST
from rllib_parse.envs.chart.kernels.readout import pace, read_tree
from rllib_parse.envs.chart.level_task import LevelTask, task_for
from rllib_parse.envs.chart.options import EpisodeOptions, PracticeOptions, TaskOptions
from rllib_parse.envs.chart.sentence import ChartSentence
from rllib_parse.envs.chart.task import Task, build_task
from rllib_parse.utils.errors import InputError

NO_CHOICES = np.empty(0, np.int32)


class ChartEnvOptions(TaskOptions, EpisodeOptions, PracticeOptions, PlayOptions):
    capacity: int | None = option(None, "The number of padded rows and of actions.", ge=2)


class PackedChartEnv(BasePackedEnv[Task, ChartSentence]):
    """Any number of chart episodes, each in a numbered slot. See `PackedEnv` for the protocol.

    The keywords are those of `ChartEnvOptions`. With `task=`, no corpus is read. `grammar=` takes a
    `Grammar` or a file, and `sentences=` takes the place of a corpus.
    """

    task_class = Task
    _candidate_room = 0  # The rows that `replay` reserves, so that it need not grow and copy its table.

    def __init__(
        self, task: Task | None = None, sentences: Sequence[Sentence] | None = None, **keywords: Any
    ) -> None:
        grammar = keywords.pop("grammar") if isinstance(keywords.get("grammar"), Grammar) else None
        self.options = options = self.checked_options(ChartEnvOptions, keywords)
        super().__init__(task or _own_task(options, grammar, sentences), options)
        self.is_generated = isinstance(self.task, LevelTask)
        if self.is_generated and (options.invented or options.target == "gold"):
            raise InputError(
                "generated sentences have no trees, so neither --invented nor --target gold applies"
            )
        if options.invented and options.split == "train":
            if not options.oracle:
                raise InputError(
                    "--invented reads the training trees, and this environment has none (--no-oracle)"
                )
            # `arguments` keeps the task as it was, which is far less to send and to store.
            self.task = with_invented(self.task, options.invented, options.novelty)
            self.examples = self.task.indices("train")
        self.grammar, self._grammars = self.task.grammar, LiveGrammars()
        word_budget = stepping.NO_LIMIT if self.is_generated else options.word_budget
        self.pool = stepping.new_pool(
            (options.reward_parse, options.reward_useful, options.reward_useless, options.reward_invalid),
            options.end == "marked",
            options.target == "gold",
            word_budget if options.reading == "self-paced" else 0,
            options.step_limit or stepping.NO_LIMIT,
            options.capacity or stepping.NO_LIMIT,
        )

    def _prepare(self, example: int) -> ChartSentence:
        grammar, words, tree = self.task.problem(example)
        return ChartSentence(grammar, self.options, words, tree)

    def prepared(self, example: int) -> ChartSentence:
        """Generated ones never run out, so their forests are not kept."""
        return self._prepare(example) if self.is_generated else super().prepared(example)

    def reset_to_sentence(self, slot: int, sentence: Sentence) -> None:
        if self.is_generated:
            raise InputError("your own sentence needs a grammar: give grammar= in place of tier=")
        self._start(slot, OWN_SENTENCE, ChartSentence(self.grammar, self.options, as_words(sentence)))

    def copy_from(self, source: Self, source_slot: int, slot: int) -> None:
        self._start(slot, *source._playing[source_slot], source.trajectory(source_slot).choices)

    def _start(
        self, slot: int, example: int, prepared: ChartSentence, choices: np.ndarray = NO_CHOICES
    ) -> None:
        # A gap would leave slots that share one episode.
        for fresh in [*range(len(self._playing), slot), slot]:
            stepping.start(
                self.pool, fresh, prepared.grammar.tables, prepared.symbols, *prepared.targets, choices
            )
            self._playing[fresh] = example, prepared
            if self.is_generated:
                self._grammars.place(fresh, prepared.grammar)

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        packed = packing.as_packed(packing.observe(self.pool, slots))
        return self._grammars.table(slots.tolist()).added_to(packed) if self.is_generated else packed

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        check_choices(slots, choices)
        return stepping.step(self.pool, slots, choices)

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        return stepping.step_one(self.pool, slot, choice)

    def trajectory(self, slot: int) -> Trajectory:
        return Trajectory(self._playing[slot][0], stepping.summary(self.pool, slot)[0])

    def replay(self, trajectories: Sequence[Trajectory]) -> Packed[np.ndarray]:
        check_trajectories(trajectories)
        played = [(self.prepared(one.example), one) for one in trajectories]
        sizes = np.array([(len(own.symbols), len(one.choices), one.first) for own, one in played])
        words, steps, hidden = sizes.sum(0).tolist()
        states = steps - hidden + len(played)
        # A word that is given up on is followed by a scan that is no choice.
        packer = packing.new_packer(
            len(played), states, steps + words, max(32 * states, self._candidate_room)
        )
        for part in (
            (slice(one, one + 1) for one in range(len(played))) if self.is_generated else [slice(None)]
        ):
            sentences, own = zip(*played[part], strict=True)
            symbols = np.concatenate([one.symbols for one in sentences])
            choices = np.concatenate([one.choices for one in own], dtype=np.int32)
            packing.replay(packer, self.pool, sentences[0].grammar.tables, symbols, choices, sizes[part])
        packed = packing.as_packed(packing.arrays_of(packer))
        self._candidate_room = 2 * len(packed.candidates)
        return (
            GrammarTable([own.grammar for own, _ in played]).added_to(packed) if self.is_generated else packed
        )

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        for slot in () if self.options.oracle else slots.tolist():
            self.playing(slot).require_oracle()
        return stepping.reference_costs(self.pool, slots)

    def labelled_states(self, trajectory: Trajectory, steps: np.ndarray) -> list[LabelledState]:
        check_trajectories([trajectory])
        example, choices = trajectory.example, trajectory.choices.astype(np.int32, copy=False)
        prepared = self.prepared(example)
        found = hindsight_costs(self.pool, prepared.grammar.tables, prepared.symbols, choices, steps)
        return [
            LabelledState(Trajectory(example, choices[:step], step), costs)
            for step, costs in zip(steps.tolist(), found, strict=False)
        ]

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        """A sentence with no parse has no optimal return, and so no regret: both are NaN.

        An episode that was cut short has the most regret that it could have come to. In `detailed` metrics,
        its return is the least.
        """
        choices, total, status, masked = stepping.summary(self.pool, slot)
        prepared = self.playing(slot)
        optimal = self.options.optimal_return(prepared.optimal_steps) if prepared.optimal_steps else math.nan
        found = episode_metrics(total, len(choices), optimal, status, masked)
        if status >= Status.STEP_LIMIT and (detailed or prepared.optimal_steps):
            worst = min(0, self.options.reward_useless, self.options.reward_useful)
            left = max(0, prepared.most_steps - len(choices) + masked)
            least = (
                total + worst * left + min(0, self.options.reward_invalid) + min(0, self.options.reward_parse)
            )
            found |= {"regret": optimal - least, "return": least if detailed else total}
        if prepared.optimal_steps and self.options.target == "forest":
            found["efficiency"] = prepared.optimal_steps / len(choices) if status == Status.PARSED else 0.0
            if detailed:
                found["lag"], found["after_last_word"] = pace(stepping.chart_of(self.pool, slot))
        if self.options.reading == "self-paced":
            found["gave_up"] = int(len(self.words_given_up(slot)) > 0)
        if detailed and prepared.tree and self.options.oracle:
            gold = prepared.gold.brackets if self.options.target == "gold" else prepared.tree.brackets()
            found |= zip(BRACKET_TALLIES, bracket_tallies(gold, tree := self.tree(slot)), strict=True)
            found |= zip(EVALB_TALLIES, evalb_tallies(prepared.tree, tree), strict=True)
        return found

    def words_given_up(self, slot: int) -> list[int]:
        return stepping.words_given_up(self.pool, slot).tolist()

    def action_counts(self, slots: np.ndarray) -> np.ndarray:
        """[slots, 3]: how many scan, predict and complete actions are licensed."""
        return stepping.counts(self.pool, slots)

    def shortest_finish(self, slot: int, forest: Forest | None = None) -> tuple[int | float, np.ndarray]:
        """The steps to go, which are infinite if there is no parse, and the choices that keep to them."""
        prepared = self.playing(slot)
        if self.options.target == "gold" and not forest:
            steps, chosen = stepping.finish_gold(self.pool, slot)
            return (steps if prepared.optimal_steps else math.inf), np.flatnonzero(chosen)
        prepared.require_oracle()
        steps, chosen = (
            stepping.finish_in(self.pool, slot, forest.compiled)
            if forest
            else stepping.finish(self.pool, slot)
        )
        return (steps if steps >= 0 else math.inf), np.flatnonzero(chosen == SHORTEST)

    def actions(self, slot: int) -> list[Action]:
        """The licensed actions, in the order of their choices."""
        grammar, words = self.playing(slot).grammar, self.playing(slot).words
        _, edges, candidates, _ = stepping.view(self.pool, slot)
        edge_rows = edges.tolist()
        return [Action.from_row(row, edge_rows, grammar, words) for row in candidates.tolist()]

    def status(self, slot: int) -> Status:
        return Status(stepping.summary(self.pool, slot)[2])

    def tree(self, slot: int) -> Tree | None:
        if self.status(slot) != Status.PARSED:
            return None
        prepared = self.playing(slot)
        return read_tree(stepping.chart_of(self.pool, slot), prepared.grammar, prepared.words)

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

    def __reduce__(self) -> tuple[object, ...]:
        episodes = [
            (slot, *playing, self.trajectory(slot).choices) for slot, playing in self._playing.items()
        ]
        return partial(type(self), **self.arguments), (), episodes

    def __setstate__(self, episodes: list[tuple[int, int, ChartSentence, np.ndarray]]) -> None:
        for episode in episodes:
            self._start(*episode)


def _own_task(
    options: ChartEnvOptions, grammar: Grammar | None, sentences: Sequence[Sentence] | None
) -> Task:
    if options.tier:
        if grammar or sentences is not None:
            raise InputError("a tier has its own grammars and sentences: give tier=None with yours")
        return task_for(options.part(TaskOptions))
    if grammar is None and options.grammar:
        grammar = Grammar.from_file(options.grammar, options.encoding)
    if grammar and (sentences is not None or "corpus" not in options.model_fields_set):
        return Task.from_sentences(grammar, sentences or ())
    task = build_task(options.model_copy(update={"grammar": None}))
    if sentences is not None:
        return Task.from_sentences(task.grammar, sentences)
    return replace(task, grammar=grammar) if grammar else task

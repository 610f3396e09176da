"""The packed chart environment, which the Gymnasium environments and all the algorithms are built on.

The rules of play are compiled, in kernels/stepping.py. This file connects them to tasks, options and metrics.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from rllib_parse.core.base_env import BasePackedEnv, concatenated_choices
from rllib_parse.core.common_options import PlayOptions
from rllib_parse.core.metrics import episode_metrics
from rllib_parse.core.options import option
from rllib_parse.core.packed import Packed
from rllib_parse.core.protocol import LabelledState, Sentence, Status, Trajectory, check_trajectories
from rllib_parse.core.task import as_words
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_scores import BRACKET_TALLIES, EVALB_TALLIES, bracket_tallies, evalb_tallies
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.inventing import with_invented
from rllib_parse.envs.chart.kernels import packing, stepping
from rllib_parse.envs.chart.kernels.edges import Action
from rllib_parse.envs.chart.kernels.forest import Forest
from rllib_parse.envs.chart.kernels.grammar_rows import GrammarTable, SlotGrammars
from rllib_parse.envs.chart.kernels.hindsight import hindsight_costs
from rllib_parse.envs.chart.kernels.oracle import SHORTEST
from rllib_parse.envs.chart.kernels.readout import pace, read_tree
from rllib_parse.envs.chart.level_task import LevelTask, build_chart_task
from rllib_parse.envs.chart.options import EpisodeOptions, PracticeOptions, TaskOptions
from rllib_parse.envs.chart.probing import TreeProbe
from rllib_parse.envs.chart.sentence import ChartSentence
from rllib_parse.envs.chart.task import Task, build_task
from rllib_parse.utils.compiled import Record
from rllib_parse.utils.errors import InputError

MIN_CANDIDATES_PER_STATE = 32  # The rows that `replay` reserves before it has seen how many are needed.


class ChartEnvOptions(TaskOptions, EpisodeOptions, PracticeOptions, PlayOptions):
    """All the keywords of the chart environments."""

    capacity: int | None = option(None, "The number of padded rows and of actions.", ge=2)
    refusal_limit: int | None = option(None, "Truncate an episode after this many unlicensed actions.", ge=1)


class PackedChartEnv(BasePackedEnv[Task, ChartSentence]):
    """Runs many chart-parsing episodes, each in a numbered slot. See `PackedEnv` for the protocol.

    Args:
        task: The task. If it is given, no corpus is read.
        sentences: Sentences to play in place of a corpus.
        **keywords: Those of `ChartEnvOptions`. `grammar` takes a `Grammar` or a file.

    Attributes:
        grammar: The task's grammar.
        is_generated: Whether the task generates its examples, each with a grammar of its own.
        pool: The compiled episodes, which the functions of `stepping` take.
    """

    task_class = Task

    def __init__(
        self, task: Task | None = None, sentences: Sequence[Sentence] | None = None, **keywords: object
    ) -> None:
        grammar = None
        if isinstance(grammar_keyword := keywords.get("grammar"), Grammar):
            grammar = grammar_keyword
            del keywords["grammar"]  # The option takes only a file.
        self.options = options = self.checked_options(ChartEnvOptions, keywords)
        super().__init__(task or _task_from_keywords(options, grammar, sentences), options)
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
            # `arguments` keeps the original task, which is much smaller to send and to store.
            self.task = with_invented(self.task, options.invented, options.novelty)
            self.examples = self.task.indices("train")
        self.grammar = self.task.grammar
        self.pool = _new_pool(options, self.is_generated)
        self._grammars = SlotGrammars()  # Of the slots, if the task is generated.
        self._replay_candidate_rows = 0  # `replay` reserves so many, so that it need not grow its table.

    def prepared(self, example: int) -> ChartSentence:
        """Returns the prepared example. Generated ones are not cached, since there is no end to them."""
        return self._prepare(example) if self.is_generated else super().prepared(example)

    def _prepare(self, example: int) -> ChartSentence:
        grammar, words, tree = self.task.problem(example)
        return ChartSentence(grammar, self.options, words, tree)

    def _prepare_sentence(self, sentence: Sentence) -> ChartSentence:
        if self.is_generated:
            raise InputError("your own sentence needs a grammar: give grammar= in place of tier=")
        return ChartSentence(self.grammar, self.options, as_words(sentence))

    def _start(self, slot: int, example: int, prepared: ChartSentence) -> None:
        """Starts the episode, and one in each unused slot below it, since the pool is a list with no gaps."""
        for new_slot in [*range(len(self._playing), slot), slot]:
            stepping.start(self.pool, new_slot, prepared.grammar.tables, prepared.symbols, *prepared.targets)
            self._playing[new_slot] = example, prepared
            if self.is_generated:
                self._grammars.place(new_slot, prepared.grammar)

    def _copy(self, source: Self, source_slot: int, slot: int) -> None:
        self._restore(slot, *source._playing[source_slot], source._choices(source_slot))

    def _restore(self, slot: int, example: int, prepared: ChartSentence, choices: np.ndarray) -> None:
        """Rebuilds an episode by playing its choices again. A compiled chart cannot be copied or pickled."""
        self._start(slot, example, prepared)
        stepping.play_choices(self.pool, slot, choices)

    def __reduce__(self) -> tuple[object, ...]:
        episodes = [
            (slot, example, prepared, self._choices(slot))
            for slot, (example, prepared) in self._playing.items()
        ]
        return partial(type(self), **self.arguments), (), episodes

    def __setstate__(self, episodes: list[tuple[int, int, ChartSentence, np.ndarray]]) -> None:
        for episode in episodes:
            self._restore(*episode)

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        packed = packing.as_packed(packing.observe(self.pool, slots))
        return self._grammars.table(slots.tolist()).added_to(packed) if self.is_generated else packed

    def _step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return stepping.step(self.pool, slots, choices)

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        return stepping.step_one(self.pool, slot, choice)

    def status(self, slot: int) -> Status:
        _, _, status, _ = stepping.summary(self.pool, slot)
        return Status(status)

    def _choices(self, slot: int) -> np.ndarray:
        """Returns the choices so far, with -1 for each masked action."""
        choices, _, _, _ = stepping.summary(self.pool, slot)
        return choices

    def _replay(
        self, trajectories: Sequence[Trajectory], prepared: list[ChartSentence]
    ) -> Packed[np.ndarray]:
        sizes = np.array(
            [
                (len(sentence.symbols), len(choices), first)
                for sentence, (_, choices, first) in zip(prepared, trajectories, strict=True)
            ]
        )
        word_count, step_count, unobserved_steps = sizes.sum(0).tolist()
        state_count = step_count - unobserved_steps + len(trajectories)
        # A step adds at most one edge, except that giving up on a word adds a scan that is not a choice.
        max_edges = step_count + word_count
        candidate_rows = max(MIN_CANDIDATES_PER_STATE * state_count, self._replay_candidate_rows)
        packer = packing.new_packer(len(trajectories), state_count, max_edges, candidate_rows)

        # One call of the kernel replays episodes that share a grammar.
        parts = [slice(None)]
        if self.is_generated:
            parts = [slice(index, index + 1) for index in range(len(trajectories))]
        for part in parts:
            sentences = prepared[part]
            symbols = np.concatenate([sentence.symbols for sentence in sentences])
            choices = concatenated_choices(trajectories[part])
            packing.replay(packer, self.pool, sentences[0].grammar.tables, symbols, choices, sizes[part])

        packed = packing.as_packed(packing.packer_arrays(packer))
        self._replay_candidate_rows = 2 * len(packed.candidates)
        if self.is_generated:
            return GrammarTable([sentence.grammar for sentence in prepared]).added_to(packed)
        return packed

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        """Returns the oracle's cost for each candidate, [candidates]. See `PackedEnv.reference_costs`."""
        if not self.options.oracle:
            for slot in slots.tolist():
                self.playing(slot).require_oracle()
        return stepping.reference_costs(self.pool, slots)

    def labelled_states(self, trajectory: Trajectory, steps: np.ndarray) -> list[LabelledState]:
        """Labels the states before `steps` with their costs in hindsight. See `SupportsHindsight`."""
        check_trajectories([trajectory])
        choices = trajectory.choices.astype(np.int32, copy=False)
        sentence = self.prepared(trajectory.example)
        costs_by_state = hindsight_costs(self.pool, sentence.grammar.tables, sentence.symbols, choices, steps)
        return [
            LabelledState(Trajectory(trajectory.example, choices[:step], step), costs)
            for step, costs in zip(steps.tolist(), costs_by_state, strict=False)  # A failed episode has none.
        ]

    @property
    def rewards_show_target(self) -> bool:
        return self.options.target == "gold" and self.options.reward_useful != self.options.reward_useless

    def probe(self, slot: int, rewarded: np.ndarray | None = None) -> TreeProbe:
        """Returns a probe that finds the gold edges from the rewards. See `SupportsProbing`."""
        return TreeProbe(self.pool, slot, rewarded)

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        """Measures an ended episode. See `PackedEnv.metrics`.

        A sentence with no parse has no optimal return, and so no regret: both are NaN. A truncated episode
        gets the highest regret that it could have reached, and in `detailed` metrics also the lowest return.
        """
        choices, total_reward, status, masked_actions = stepping.summary(self.pool, slot)
        sentence = self.playing(slot)
        optimal_steps = sentence.optimal_steps
        optimal_return = self.options.optimal_return(optimal_steps) if optimal_steps else math.nan
        metrics = episode_metrics(total_reward, len(choices), optimal_return, status, masked_actions)
        if status >= Status.STEP_LIMIT and (detailed or optimal_steps):
            worst_return = self._worst_return(sentence, total_reward, len(choices) - masked_actions)
            metrics["regret"] = optimal_return - worst_return
            if detailed:
                metrics["return"] = worst_return
        if optimal_steps and self.options.target == "forest":
            metrics["efficiency"] = optimal_steps / len(choices) if status == Status.PARSED else 0.0
            if detailed:
                metrics["lag"], metrics["after_last_word"] = pace(stepping.chart_of(self.pool, slot))
        if self.options.refusal_limit:
            metrics["refusals"] = masked_actions
        if self.options.reading == "self-paced":
            metrics["gave_up"] = int(len(self.words_given_up(slot)) > 0)
        if detailed and sentence.tree and self.options.oracle:
            tree = self.tree(slot)
            brackets = sentence.gold.brackets if self.options.target == "gold" else sentence.tree.brackets()
            metrics.update(zip(BRACKET_TALLIES, bracket_tallies(brackets, tree), strict=True))
            metrics.update(zip(EVALB_TALLIES, evalb_tallies(sentence.tree, tree), strict=True))
        return metrics

    def _worst_return(self, sentence: ChartSentence, total_reward: float, licensed_steps: int) -> float:
        """Returns the lowest return that a truncated episode could have reached by licensed actions."""
        options = self.options
        worst_reward = min(0, options.reward_useless, options.reward_useful)
        steps_left = max(0, sentence.step_upper_bound - licensed_steps)
        before_ending = total_reward + worst_reward * steps_left
        return before_ending + min(0, options.reward_invalid) + min(0, options.reward_parse)

    def words_given_up(self, slot: int) -> list[int]:
        """Returns the positions of the words that a self-paced reader has given up on."""
        return stepping.words_given_up(self.pool, slot).tolist()

    def action_counts(self, slots: np.ndarray) -> np.ndarray:
        """Returns the numbers of licensed scan, predict and complete actions, [slots, 3]."""
        return stepping.action_counts(self.pool, slots)

    def shortest_finish(self, slot: int, forest: Forest | None = None) -> tuple[int | float, np.ndarray]:
        """Finds the shortest ways to finish from the slot's state.

        Args:
            slot: The slot's number.
            forest: The parses to aim at, in place of the episode's target.

        Returns:
            The number of steps to go, which is infinite if there is no parse, and the choices that begin a
            finish of that length.
        """
        sentence = self.playing(slot)
        if self.options.target == "gold" and not forest:
            steps, is_best = stepping.finish_gold(self.pool, slot)
            return (steps if sentence.optimal_steps else math.inf), np.flatnonzero(is_best)
        sentence.require_oracle()
        if forest:
            steps, verdicts = stepping.finish_in(self.pool, slot, forest.compiled)
        else:
            steps, verdicts = stepping.finish(self.pool, slot)
        return (steps if steps >= 0 else math.inf), np.flatnonzero(verdicts == SHORTEST)

    def actions(self, slot: int) -> list[Action]:
        """Returns the licensed actions, in the order of their choices."""
        sentence = self.playing(slot)
        _, edges, candidates, _ = stepping.view(self.pool, slot)
        edge_rows = edges.tolist()
        return [
            Action.from_row(row, edge_rows, sentence.grammar, sentence.words) for row in candidates.tolist()
        ]

    def tree(self, slot: int) -> Tree | None:
        if self.status(slot) != Status.PARSED:
            return None
        sentence = self.playing(slot)
        return read_tree(stepping.chart_of(self.pool, slot), sentence.grammar, sentence.words)

    def why_unfinished(self, slot: int) -> str | None:
        status = self.status(slot)
        if status == Status.STUCK:
            sentence = self.playing(slot)
            if given_up := self.words_given_up(slot):
                return f"gave up at word {given_up[0] + 1}, {sentence.words[given_up[0]]!r}"
            return f"nothing is licensed: {sentence.why_no_parse()}"
        if status == Status.CAPACITY:
            return f"the chart or its actions outgrew capacity={self.options.capacity}"
        if np.count_nonzero(self._choices(slot) < 0) == self.options.refusal_limit:
            return f"{self.options.refusal_limit} of its actions were unlicensed"
        return super().why_unfinished(slot)


def _new_pool(options: ChartEnvOptions, is_generated: bool) -> Record:
    """Builds an empty pool of compiled episodes, with the rules that the options set."""
    word_budget = 0  # For free reading.
    if options.reading == "self-paced":
        word_budget = stepping.NO_LIMIT if is_generated else options.word_budget
    step_limit, refusal_limit, capacity = (
        limit or stepping.NO_LIMIT for limit in (options.step_limit, options.refusal_limit, options.capacity)
    )
    return stepping.new_pool(
        (options.reward_parse, options.reward_useful, options.reward_useless, options.reward_invalid),
        options.end == "marked",
        options.target == "gold",
        word_budget,
        (step_limit, refusal_limit, capacity),
    )


def _task_from_keywords(
    options: ChartEnvOptions, grammar: Grammar | None, sentences: Sequence[Sentence] | None
) -> Task:
    """Builds the task of an environment that was given none.

    A user's grammar and sentences each take the place of the corpus's. If only a grammar is named, no corpus
    is read and the task has no sentences.
    """
    if options.tier:
        if grammar or sentences is not None:
            raise InputError("a tier has its own grammars and sentences: give tier=None with yours")
        return build_chart_task(options.part(TaskOptions))
    if grammar is None and options.grammar:
        grammar = Grammar.from_file(options.grammar, options.encoding)
    if grammar and (sentences is not None or "corpus" not in options.model_fields_set):
        return Task.from_sentences(grammar, sentences or ())
    task = build_task(options.model_copy(update={"grammar": None}))
    if sentences is not None:
        return Task.from_sentences(task.grammar, sentences)
    return replace(task, grammar=grammar) if grammar else task

"""Dependency episodes behind the packed protocol."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rllib_parse.corpora.conllu import DependencyTree
from rllib_parse.corpora.options import CorpusOptions
from rllib_parse.envs import core_dependency as core
from rllib_parse.envs.base_task import Sentence, as_words, check_family
from rllib_parse.envs.dependency_task import DependencyTask, build_task
from rllib_parse.envs.options import DependencyOptions, PlayOptions
from rllib_parse.envs.protocol import (
    OWN_SENTENCE,
    Packed,
    Rows,
    Status,
    Trajectory,
    check_trajectories,
    offsets_of,
)
from rllib_parse.errors import InputError
from rllib_parse.families import DEPENDENCY, refuse_foreign
from rllib_parse.parsing.compiled import NONE
from rllib_parse.parsing.vocabulary import UNLABELLED, WORD_COLUMNS


class DependencyEnvOptions(CorpusOptions, DependencyOptions, PlayOptions):
    pass


class Problem(NamedTuple):
    """A sentence made ready to play."""

    example: int
    tree: DependencyTree
    symbols: np.ndarray
    gold: np.ndarray
    is_projective: bool


class PackedDependencyEnv:
    """Any number of dependency episodes, each in a numbered slot. See `PackedEnv` for the protocol.

    The keywords are those of `DependencyEnvOptions`. With `task=`, no corpus is read.
    """

    def __init__(self, task: DependencyTask | None = None, **keywords: Any) -> None:
        refuse_foreign(DEPENDENCY, keywords)
        self.options = options = DependencyEnvOptions.checked(keywords)
        self.task = task or build_task(options)
        check_family(self.task, DEPENDENCY)
        self.vocabulary = vocabulary = self.task.grammar
        self.examples: Sequence[int] = self.task.indices(options.split) if self.task.examples else []
        names = [*DependencyOptions.model_fields, *PlayOptions.model_fields]
        self.arguments = {"task": self.task, **{name: getattr(options, name) for name in names}}
        labels = len(vocabulary.labels) * options.labels
        self.rules = core.Rules(
            vocabulary.root_labels, labels, options.reward_invalid, options.step_limit or 0
        )
        self.longest = max((len(example.words) for example in self.task.examples), default=0)
        options.check_length(self.longest)
        self.pool = core.new_pool(0, self.longest + 1, len(WORD_COLUMNS))
        self._problems: dict[int, Problem] = {}
        self._playing: dict[int, Problem] = {}  # By slot.
        self._replayer: PackedDependencyEnv | None = None

    def variant(self, **changes: Any) -> Self:
        other = type(self)(**(self.arguments | changes))
        if "task" not in changes:
            other._problems = self._problems
        return other

    def playing(self, slot: int) -> Problem:
        if slot not in self._playing:
            raise InputError(f"slot {slot} has no episode: reset it first")
        return self._playing[slot]

    def reset(self, slot: int, example: int) -> None:
        if example not in self._problems:
            self._problems[example] = self._problem(example, self.task.examples[example].tree)
        self._start(slot, self._problems[example])

    def reset_to_sentence(self, slot: int, sentence: Sentence | DependencyTree) -> None:
        """Missing tags are guessed. With no gold tree, every reward is zero."""
        if not isinstance(sentence, DependencyTree):
            sentence = DependencyTree.untagged(as_words(sentence))
        self.options.check_length(len(sentence.words))
        if not sentence.words:
            raise InputError("a sentence needs at least one word")
        tagged = self.vocabulary.tagger.tagged(sentence._replace(heads=(), labels=()))
        self._start(slot, self._problem(OWN_SENTENCE, tagged))

    def restart_from(self, source: Self, source_slot: int, slot: int = 0) -> None:
        """Puts the sentence that `source` is playing in `slot`, from its beginning."""
        self._start(slot, source.playing(source_slot))

    def copy_from(self, source: Self, source_slot: int, slot: int) -> None:
        self._claim(slot, source.playing(source_slot))
        core.copy(source.pool, source_slot, self.pool, slot)

    def _problem(self, example: int, tree: DependencyTree) -> Problem:
        gold = np.full((1 + len(tree.words), 2), NONE, np.int32)
        if tree.heads:
            gold[1:, 0], gold[1:, 1] = tree.heads, self.vocabulary.encode_labels(tree)
        return Problem(example, tree, self.vocabulary.encode(tree), gold, tree.is_projective())

    def _start(self, slot: int, problem: Problem) -> None:
        self._claim(slot, problem)
        core.start(self.pool, slot, problem.symbols, problem.gold, problem.is_projective)

    def _claim(self, slot: int, problem: Problem) -> None:
        slots, capacity = self.pool.words.shape
        if slot >= slots or len(problem.symbols) > capacity:
            more = slots if slot < slots else 2 * slot + 1
            larger = core.new_pool(more, max(capacity, len(problem.symbols)), len(WORD_COLUMNS))
            for old, new in zip(self.pool, larger, strict=True):
                new[tuple(map(slice, old.shape))] = old
            larger.episodes["status"][slots:] = Status.STUCK  # So that a step in an empty slot does nothing.
            self.pool = larger
        self._playing[slot] = problem

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        return self._packed(
            slots, core.states(self.pool, slots), self.licensed(slots), np.arange(len(slots) + 1)
        )

    def replay(self, trajectories: Sequence[Trajectory]) -> Packed[np.ndarray]:
        check_trajectories(trajectories)
        self._replayer = env = self._replayer or self.variant()
        for slot, trajectory in enumerate(trajectories):
            env.reset(slot, trajectory.example)
        sizes = np.array([(len(choices), first) for _, choices, first in trajectories])
        choices = np.concatenate([trajectory.choices for trajectory in trajectories], dtype=np.int32)
        states, runs = core.replay(env.pool, env.rules, choices, sizes)
        return env._packed(np.arange(len(sizes)), states, runs, offsets_of(sizes[:, 0] - sizes[:, 1] + 1))

    def _packed(
        self, slots: np.ndarray, states: np.ndarray, runs: np.ndarray, state_offsets: np.ndarray
    ) -> Packed[np.ndarray]:
        latest, sequences = states[state_offsets[1:] - 1], {}
        tables = {"words": (self.pool.symbols, WORD_COLUMNS), "arcs": (self.pool.arcs, core.ARC_COLUMNS)}
        for name, (table, columns) in tables.items():
            counts = latest[:, core.STATE_COLUMNS.index(name)]
            sequences[name] = Rows(core.leading_rows(table, slots, counts), offsets_of(counts), columns)
        sizes = runs[:, 1] - runs[:, 0]
        offsets = offsets_of(sizes)
        actions = np.arange(offsets[-1]) + np.repeat(runs[:, 0] - offsets[:-1], sizes)
        candidates: Rows[np.ndarray] = Rows(actions.astype(np.int32)[:, None], offsets, ("action",))
        return Packed(sequences, Rows(states, state_offsets, core.STATE_COLUMNS), candidates)

    def licensed(self, slots: np.ndarray) -> np.ndarray:
        """By slot, the first licensed action and the one past the last."""
        return core.licensed(self.pool, self.rules, slots)

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(slots) != len(choices):
            raise InputError(f"{len(choices)} actions were given for {len(slots)} episodes")
        return core.step(self.pool, self.rules, slots, choices)

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        return core.step_one(self.pool, self.rules, slot, choice)

    def trajectory(self, slot: int) -> Trajectory:
        """Masked actions change nothing, and are left out."""
        example, moves = self.playing(slot).example, self.pool.episodes["moves"][slot]
        return Trajectory(example, self.pool.choices[slot, :moves].copy())

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        return core.reference_costs(self.pool, self.rules, slots)

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        """A sentence with no gold tree has no optimal return, and so no regret: both are NaN."""
        problem, episode = self.playing(slot), self.pool.episodes[slot]
        total, steps = float(episode["total"]), int(episode["steps"])
        optimal = float(core.optimal_return(self.pool, slot)) if problem.tree.heads else math.nan
        found = {
            "return": total,
            "steps": steps,
            "optimal_return": optimal,
            "regret": optimal - total,
            "unfinished": int(episode["status"] != Status.PARSED),
            "masked_actions": steps - int(episode["moves"]),
        }
        if detailed and problem.tree.heads:
            words = self.pool.words[slot, 1 : len(problem.symbols)]
            is_right = words["head"] == words["gold_head"]
            found |= {"tokens": len(words), "right_heads": int(is_right.sum())}
            found["non_projective"] = int(not problem.is_projective)
            if self.options.labels:
                found["right_arcs"] = int((is_right & (words["label"] == words["gold_label"])).sum())
        return found

    def tree(self, slot: int) -> DependencyTree | None:
        if self.pool.episodes["status"][slot] != Status.PARSED:
            return None
        given = self.playing(slot).tree
        words = self.pool.words[slot, 1 : 1 + len(given.words)]
        labels = [
            UNLABELLED[head > 0] if label == NONE else self.vocabulary.labels[label]
            for head, label in words[["head", "label"]].tolist()
        ]
        return given._replace(heads=tuple(words["head"].tolist()), labels=tuple(labels))

    def why_unfinished(self, slot: int) -> str | None:
        is_cut = self.pool.episodes["status"][slot] == Status.STEP_LIMIT
        return f"step_limit={self.options.step_limit} was reached" if is_cut else None

"""Dependency episodes behind the packed protocol."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rllib_parse.core.base_env import BasePackedEnv, check_choices
from rllib_parse.core.common_options import PlayOptions
from rllib_parse.core.metrics import episode_metrics
from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.protocol import OWN_SENTENCE, Sentence, Status, Trajectory, check_trajectories
from rllib_parse.core.task import as_words
from rllib_parse.envs.dependency import stepping
from rllib_parse.envs.dependency.conllu import DependencyTree
from rllib_parse.envs.dependency.options import DependencyOptions, DependencyTaskOptions
from rllib_parse.envs.dependency.task import UNKNOWN_LABEL, UNLABELLED, DependencyTask, build_task
from rllib_parse.utils.compiled import NONE
from rllib_parse.utils.errors import InputError


class DependencyEnvOptions(DependencyTaskOptions, DependencyOptions, PlayOptions):
    pass


class DependencySentence(NamedTuple):
    """A sentence made ready to play."""

    tree: DependencyTree
    symbols: np.ndarray  # [1 + words, the vocabulary's columns]
    gold: np.ndarray  # [1 + words, 2]: the head and the label, or -1 with no gold tree.
    is_projective: bool


class PackedDependencyEnv(BasePackedEnv[DependencyTask, DependencySentence]):
    """Any number of dependency episodes, each in a numbered slot. See `PackedEnv` for the protocol.

    The keywords are those of `DependencyEnvOptions`. With `task=`, no corpus is read.
    """

    task_class = DependencyTask

    def __init__(self, task: DependencyTask | None = None, **keywords: object) -> None:
        self.options = options = self.checked_options(DependencyEnvOptions, keywords)
        super().__init__(task or build_task(options), options)
        self.vocabulary = vocabulary = self.task.grammar
        labels = len(vocabulary.labels) * options.labels
        self.rules = stepping.Rules(
            vocabulary.root_labels, labels, options.reward_invalid, options.step_limit or 0
        )
        self.longest = max((len(example.words) for example in self.task.examples), default=0)
        options.check_length(self.longest)
        self.pool = stepping.new_pool(0, self.longest + 1, len(self.vocabulary.columns))
        self._replayer: PackedDependencyEnv | None = None

    def _prepare(self, example: int) -> DependencySentence:
        return self._encoded(self.task.examples[example].tree)

    def reset_to_sentence(self, slot: int, sentence: Sentence | DependencyTree) -> None:
        """Missing tags are guessed. With no gold tree, every reward is zero."""
        if not isinstance(sentence, DependencyTree):
            sentence = DependencyTree.untagged(as_words(sentence))
        self.options.check_length(len(sentence.words))
        if not sentence.words:
            raise InputError("a sentence needs at least one word")
        tagged = self.vocabulary.tagger.tagged(sentence._replace(heads=(), labels=()))
        self._start(slot, OWN_SENTENCE, self._encoded(tagged))

    def copy_from(self, source: Self, source_slot: int, slot: int) -> None:
        self._claim(slot, *source._playing[source_slot])
        stepping.copy(source.pool, source_slot, self.pool, slot)

    def _encoded(self, tree: DependencyTree) -> DependencySentence:
        gold = np.full((1 + len(tree.words), 2), NONE, np.int32)
        if tree.heads:
            gold[1:, 0], gold[1:, 1] = tree.heads, self.vocabulary.encode_labels(tree)
        return DependencySentence(tree, self.vocabulary.encode(tree), gold, tree.is_projective())

    def _start(self, slot: int, example: int, prepared: DependencySentence) -> None:
        self._claim(slot, example, prepared)
        stepping.start(self.pool, slot, prepared.symbols, prepared.gold, prepared.is_projective)

    def _claim(self, slot: int, example: int, prepared: DependencySentence) -> None:
        """Makes room in the pool for the slot and its sentence."""
        slots, capacity = self.pool.words.shape
        if slot >= slots or len(prepared.symbols) > capacity:
            more = slots if slot < slots else 2 * slot + 1
            larger = stepping.new_pool(
                more, max(capacity, len(prepared.symbols)), len(self.vocabulary.columns)
            )
            for old, new in zip(self.pool, larger, strict=True):
                new[tuple(map(slice, old.shape))] = old
            larger.episodes["status"][slots:] = Status.STUCK  # So that a step in an empty slot does nothing.
            self.pool = larger
        self._playing[slot] = example, prepared

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        return self._packed(
            slots, stepping.states(self.pool, slots), self.licensed(slots), np.arange(len(slots) + 1)
        )

    def replay(self, trajectories: Sequence[Trajectory]) -> Packed[np.ndarray]:
        check_trajectories(trajectories)
        self._replayer = env = self._replayer or self.variant()
        for slot, trajectory in enumerate(trajectories):
            env.reset(slot, trajectory.example)
        sizes = np.array([(len(choices), first) for _, choices, first in trajectories])
        choices = np.concatenate([trajectory.choices for trajectory in trajectories], dtype=np.int32)
        states, runs = stepping.replay(env.pool, env.rules, choices, sizes)
        return env._packed(np.arange(len(sizes)), states, runs, offsets_of(sizes[:, 0] - sizes[:, 1] + 1))

    def _packed(
        self, slots: np.ndarray, states: np.ndarray, runs: np.ndarray, state_offsets: np.ndarray
    ) -> Packed[np.ndarray]:
        latest, sequences = states[state_offsets[1:] - 1], {}
        tables = {
            "words": (self.pool.symbols, self.vocabulary.columns),
            "arcs": (self.pool.arcs, stepping.ARC_COLUMNS),
        }
        for name, (table, columns) in tables.items():
            counts = latest[:, stepping.STATE_COLUMNS.index(name)]
            sequences[name] = Rows(stepping.leading_rows(table, slots, counts), offsets_of(counts), columns)
        sizes = runs[:, 1] - runs[:, 0]
        offsets = offsets_of(sizes)
        actions = np.arange(offsets[-1]) + np.repeat(runs[:, 0] - offsets[:-1], sizes)
        candidates: Rows[np.ndarray] = Rows(actions.astype(np.int32)[:, None], offsets, ("action",))
        return Packed(sequences, Rows(states, state_offsets, stepping.STATE_COLUMNS), candidates)

    def licensed(self, slots: np.ndarray) -> np.ndarray:
        """[slots, 2]: the first licensed action, and the one past the last."""
        return stepping.licensed(self.pool, self.rules, slots)

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        check_choices(slots, choices)
        return stepping.step(self.pool, self.rules, slots, choices)

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        return stepping.step_one(self.pool, self.rules, slot, choice)

    def trajectory(self, slot: int) -> Trajectory:
        """Masked actions change nothing, and are left out."""
        example, moves = self._playing[slot][0], self.pool.episodes["moves"][slot]
        return Trajectory(example, self.pool.choices[slot, :moves].copy())

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        return stepping.reference_costs(self.pool, self.rules, slots)

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        """A sentence with no gold tree has no optimal return, and so no regret: both are NaN."""
        prepared, episode = self.playing(slot), self.pool.episodes[slot]
        total, steps = float(episode["total"]), int(episode["steps"])
        optimal = float(stepping.optimal_return(self.pool, slot)) if prepared.tree.heads else math.nan
        found = episode_metrics(total, steps, optimal, int(episode["status"]), steps - int(episode["moves"]))
        if detailed and prepared.tree.heads:
            words = self.pool.words[slot, 1 : len(prepared.symbols)]
            is_right = words["head"] == words["gold_head"]
            found |= {"tokens": len(words), "right_heads": int(is_right.sum())}
            found["non_projective"] = int(not prepared.is_projective)
            if self.options.labels:
                found["right_arcs"] = int((is_right & (words["label"] == words["gold_label"])).sum())
                found["right_relations"] = _right_relations(prepared.tree, self.vocabulary.labels, words)
                found["unknown_labels"] = int((words["gold_label"] == UNKNOWN_LABEL).sum())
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


def _right_relations(gold: DependencyTree, labels: Sequence[str], words: np.ndarray) -> int:
    """As the CoNLL 2018 script counts them: a label is right if it is so up to any colon."""
    arcs = zip(words[["head", "label"]].tolist(), gold.heads, gold.labels, strict=True)
    return sum(
        head == gold_head and labels[label].partition(":")[0] == gold_label.partition(":")[0]
        for (head, label), gold_head, gold_label in arcs
    )

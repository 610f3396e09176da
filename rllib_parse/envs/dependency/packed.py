"""The packed dependency environment. The rules of play are compiled, in stepping.py and arc_hybrid.py."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rllib_parse.core.base_env import PooledEnv, concatenated_choices, replayed_state_offsets
from rllib_parse.core.common_options import PlayOptions
from rllib_parse.core.metrics import episode_metrics
from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.protocol import USER_SENTENCE, Sentence, Status, Trajectory
from rllib_parse.core.task import as_words
from rllib_parse.envs.dependency import stepping
from rllib_parse.envs.dependency.conllu import DependencyTree
from rllib_parse.envs.dependency.lifting import lifted, lowered, relation_of
from rllib_parse.envs.dependency.options import DependencyOptions, DependencyTaskOptions
from rllib_parse.envs.dependency.task import DependencyTask, build_task
from rllib_parse.envs.dependency.vocabulary import UNKNOWN_LABEL, UNLABELLED
from rllib_parse.utils.compiled import NONE
from rllib_parse.utils.errors import InputError


class DependencyEnvOptions(DependencyTaskOptions, DependencyOptions, PlayOptions):
    """All the keywords of the packed dependency environment."""


class DependencySentence(NamedTuple):
    """A sentence prepared for play. Row 0 of each array is the root."""

    tree: DependencyTree
    symbols: np.ndarray  # [1 + words, the vocabulary's symbol columns]
    vectors: np.ndarray | None  # [words, size] uint8, from a pretrained encoder. It has no row for the root.
    gold: np.ndarray  # [1 + words, 2]: the head and the label that are rewarded, or -1 with no gold tree.
    is_projective: bool  # Whether `gold` is, which it always is once lifted.


class PackedDependencyEnv(PooledEnv[DependencyTask, DependencySentence, stepping.Pool]):
    """Runs many dependency-parsing episodes, each in a numbered slot. See `PackedEnv` for the protocol.

    Masked actions change nothing, and are left out of trajectories.

    Args:
        task: The task. If it is given, no corpus is read.
        **keywords: Those of `DependencyEnvOptions`.

    Attributes:
        label_count: The number of label actions, which is 0 if arcs take no labels.
        rules: The options that the kernels need.
        longest: The number of words in the task's longest sentence.
    """

    task_class = DependencyTask

    def __init__(self, task: DependencyTask | None = None, **keywords: object) -> None:
        self.options = options = self.checked_options(DependencyEnvOptions, keywords)
        super().__init__(task or build_task(options), options)
        self.vocabulary = self.task.grammar
        self.label_count = len(self.vocabulary.labels) if options.labels else 0
        self.rules = stepping.Rules(
            self.vocabulary.root_labels, self.label_count, options.reward_invalid, options.step_limit or 0
        )
        self.longest = max((len(example.words) for example in self.task.examples), default=0)
        options.check_length(self.longest)
        self._allocate(0, self.longest + 1)
        self._replay_env: PackedDependencyEnv | None = None  # Its slots are scratch space for `replay`.

    def reset_to_sentence(self, slot: int, sentence: Sentence | DependencyTree) -> None:
        """Starts an episode on a user's sentence, which may be a tree with tags of its own.

        Missing tags are guessed, unless the task has `raw_text`. Its arcs are dropped, and with no gold tree
        every licensed action earns 0.
        """
        tree = (
            sentence if isinstance(sentence, DependencyTree) else DependencyTree.untagged(as_words(sentence))
        )
        self.reset_to_trees([tree], first_slot=slot)

    def reset_to_trees(self, trees: Sequence[DependencyTree], first_slot: int = 0) -> None:
        """Does `reset_to_sentence` in consecutive slots, which is faster with a pretrained encoder."""
        for tree in trees:
            self.options.check_length(len(tree.words))
            if not tree.words:
                raise InputError("a sentence needs at least one word")
        all_vectors: Sequence[np.ndarray | None] = [None] * len(trees)
        if self.vocabulary.pretrained:
            from rllib_parse.envs.dependency.pretrained_vectors import load_encoder

            all_vectors = load_encoder(self.vocabulary.pretrained).vectors([tree.words for tree in trees])
        for slot, (tree, vectors) in enumerate(zip(trees, all_vectors, strict=True), first_slot):
            tagged = tree if self.vocabulary.spelling else self.vocabulary.tagger.tagged(tree)
            self._begin_episode(
                slot, USER_SENTENCE, self._encode(tagged._replace(heads=(), labels=()), vectors)
            )

    def _prepare(self, example: int) -> DependencySentence:
        vectors = self.task.pretrained_vectors(example) if self.vocabulary.pretrained else None
        return self._encode(self.task.examples[example].tree, vectors)

    def _encode(self, tree: DependencyTree, vectors: np.ndarray | None) -> DependencySentence:
        # With no labels, nothing could mark a lifted word.
        target = lifted(tree) if self.vocabulary.crossing and self.options.labels else tree
        gold = np.full((1 + len(tree.words), 2), NONE, np.int32)
        if target.heads:
            gold[1:, 0] = target.heads
            gold[1:, 1] = self.vocabulary.encode_labels(target)
        return DependencySentence(tree, self.vocabulary.encode(tree), vectors, gold, target.is_projective())

    def _new_pool(self, slots: int, length: int) -> stepping.Pool:
        pool = stepping.new_pool(slots, length, len(self.vocabulary.columns))
        pool.episodes["status"] = Status.STUCK  # So that a step in an empty slot does nothing.
        return pool

    def _length(self, prepared: DependencySentence) -> int:
        return len(prepared.symbols)

    def _start(self, slot: int, example: int, prepared: DependencySentence) -> None:
        rows = prepared.symbols
        if prepared.vectors is not None:  # The root's vector repeats the first word's.
            rows = np.hstack([rows, np.vstack([prepared.vectors[:1], prepared.vectors])])
        stepping.start(self.pool, slot, rows, prepared.gold, prepared.is_projective)

    def _copy(self, source: Self, source_slot: int, slot: int) -> None:
        stepping.copy(source.pool, source_slot, self.pool, slot)

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        states = stepping.states(self.pool, slots)
        return self._pack(slots, states, np.arange(len(slots) + 1), self.licensed(slots))

    def _replay(
        self, trajectories: Sequence[Trajectory], prepared: list[DependencySentence]
    ) -> Packed[np.ndarray]:
        if self._replay_env is None:
            self._replay_env = self.variant()
        env = self._replay_env
        for slot, trajectory in enumerate(trajectories):
            env._begin_episode(slot, trajectory.example, prepared[slot])
        sizes = np.array([(len(choices), first) for _, choices, first in trajectories])
        states, licensed = stepping.replay(env.pool, env.rules, concatenated_choices(trajectories), sizes)
        return env._pack(np.arange(len(trajectories)), states, replayed_state_offsets(trajectories), licensed)

    def _pack(
        self, slots: np.ndarray, states: np.ndarray, state_offsets: np.ndarray, licensed: np.ndarray
    ) -> Packed[np.ndarray]:
        """Builds a batch from states, and from the words and arcs in the pool.

        Args:
            slots: [episodes]: the slot of each episode, which is in the last of its `states`.
            states: [states, len(STATE_COLUMNS)].
            state_offsets: [episodes + 1], which group the states by episode.
            licensed: [states, 2]: the first licensed action, and the one past the last.
        """
        last_states = states[state_offsets[1:] - 1]
        tables = {
            "words": (self.pool.symbols, self.vocabulary.columns),
            "arcs": (self.pool.arcs, stepping.ARC_COLUMNS),
        }
        sequences = {}
        for name, (table, columns) in tables.items():
            counts = last_states[:, stepping.STATE_COLUMNS.index(name)]
            sequences[name] = Rows(stepping.leading_rows(table, slots, counts), offsets_of(counts), columns)

        # The ranges of licensed actions, end to end.
        sizes = licensed[:, 1] - licensed[:, 0]
        offsets = offsets_of(sizes)
        actions = np.arange(offsets[-1]) + np.repeat(licensed[:, 0] - offsets[:-1], sizes)
        candidates: Rows[np.ndarray] = Rows(actions.astype(np.int32)[:, None], offsets, ("action",))
        return Packed(sequences, Rows(states, state_offsets, stepping.STATE_COLUMNS), candidates)

    def licensed(self, slots: np.ndarray) -> np.ndarray:
        """Returns each slot's first licensed action and the one past its last, [slots, 2]."""
        return stepping.licensed(self.pool, self.rules, slots)

    def _step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return stepping.step(self.pool, self.rules, slots, choices)

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        return stepping.step_one(self.pool, self.rules, slot, choice)

    def status(self, slot: int) -> int:
        return int(self.pool.episodes["status"][slot])

    def _choices(self, slot: int) -> np.ndarray:
        return self.pool.choices[slot, : self.pool.episodes["moves"][slot]].copy()

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        """Returns the dynamic oracle's cost of each candidate. See `PackedEnv.reference_costs`."""
        return stepping.reference_costs(self.pool, self.rules, slots)

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        """Measures an ended episode. With no gold tree, the optimal return and the regret are NaN."""
        has_gold = bool(self.playing(slot).tree.heads)
        episode = self.pool.episodes[slot]
        steps = int(episode["steps"])
        masked_actions = steps - int(episode["moves"])
        optimal_return = float(stepping.optimal_return(self.pool, slot)) if has_gold else math.nan
        metrics = episode_metrics(
            float(episode["total"]), steps, optimal_return, int(episode["status"]), masked_actions
        )
        if detailed and has_gold:
            metrics |= self._attachment_tallies(slot)
        return metrics

    def _attachment_tallies(self, slot: int) -> dict[str, int]:
        """Counts the words and the correct arcs, from which the attachment scores are computed."""
        sentence = self.playing(slot)
        gold, parse = sentence.tree, self._parse_so_far(slot)
        # The parser's label and the gold one, for each word that has the right head.
        label_pairs = [
            (label, gold_label)
            for head, label, gold_head, gold_label in zip(
                parse.heads, parse.labels, gold.heads, gold.labels, strict=True
            )
            if head == gold_head
        ]
        tallies = {
            "tokens": len(gold.words),
            "right_heads": len(label_pairs),
            "non_projective": int(not gold.is_projective()),
        }
        if self.options.labels:
            tallies["right_arcs"] = sum(label == gold_label for label, gold_label in label_pairs)
            # The CoNLL 2018 script compares labels only up to any colon.
            tallies["right_relations"] = sum(
                relation_of(label) == relation_of(gold_label) for label, gold_label in label_pairs
            )
            tallies["unknown_labels"] = int((sentence.gold[:, 1] == UNKNOWN_LABEL).sum())
        return tallies

    def tree(self, slot: int) -> DependencyTree | None:
        return self._parse_so_far(slot) if self.status(slot) == Status.PARSED else None

    def _parse_so_far(self, slot: int) -> DependencyTree:
        """Returns the sentence with the arcs that have been made. A word with none has the head `NONE`."""
        input_tree = self.playing(slot).tree
        words = self.pool.words[slot, 1 : 1 + len(input_tree.words)]
        labels = [
            UNLABELLED[head > 0] if label == NONE else self.vocabulary.labels[label]
            for head, label in words[["head", "label"]].tolist()
        ]
        return lowered(input_tree._replace(heads=tuple(words["head"].tolist()), labels=tuple(labels)))

"""The packed environment of latent trees. Shift and reduce are compiled, in stepping.py."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self, cast

import numpy as np

from rllib_parse.core.base_env import PooledEnv, concatenated_choices
from rllib_parse.core.common_options import PlayOptions
from rllib_parse.core.metrics import episode_metrics
from rllib_parse.core.packed import Packed, Rows
from rllib_parse.core.protocol import Sentence, Status, Trajectory
from rllib_parse.core.task import as_words, load_task
from rllib_parse.data.tree import Tree
from rllib_parse.envs.latent import stepping, trees
from rllib_parse.envs.latent.example import LabelledText
from rllib_parse.envs.latent.options import LatentOptions, LatentTaskOptions
from rllib_parse.envs.latent.task import LatentTask
from rllib_parse.utils.errors import InputError

PAIR_MARK = "|||"  # Separates the two texts of a pair that a user gives.
SEQUENCES = {"words": ("word",), "joins": stepping.JOIN_COLUMNS}  # The columns of each sequence.


class LatentEnvOptions(LatentTaskOptions, LatentOptions, PlayOptions):
    """All the keywords of the packed latent environment."""


class Text(NamedTuple):
    """A text, or a pair of texts, prepared for play."""

    example: LabelledText
    numbers: np.ndarray  # [words]: each word's index in the vocabulary.
    first_length: int  # The number of words in the first text.
    reach: (
        np.ndarray
    )  # [words]: `trees.longest_constituent_stops` the corpus's tree, or zeros if there is none.


class LatentPool(NamedTuple):
    """The episodes of all the slots, as the int32 arrays that `stepping` works on."""

    heads: np.ndarray  # [slots, HEADER_WIDTH]: each episode's counters.
    rows: np.ndarray  # [slots, length, ROW_WIDTH]: its words, its stack and its joins.
    choices: np.ndarray  # [slots, 2 * length]: its choices, without the masked ones.


class PackedLatentEnv(PooledEnv[LatentTask, Text, LatentPool]):
    """Runs many shift-reduce episodes, each in a numbered slot. See `PackedEnv` for the protocol.

    Every licensed action earns 0 here. The real reward comes from a classifier, which gets the labels from
    `reward_inputs`.

    Args:
        task: The task. If it is given, no corpus is read.
        **keywords: Those of `LatentEnvOptions`.

    Attributes:
        longest: The number of words in the task's longest example.
    """

    task_class = LatentTask

    def __init__(self, task: LatentTask | None = None, **keywords: object) -> None:
        self.options = options = self.checked_options(LatentEnvOptions, keywords)
        if task is None:
            task = cast(LatentTask, load_task(env="latent", **dict(options.part(LatentTaskOptions))))
        super().__init__(task, options)
        self.vocabulary = self.task.grammar
        self._kernel_step_limit = options.step_limit or 0  # The kernels take 0 for no limit.
        self._label_indices = {label: index for index, label in enumerate(self.vocabulary.labels)}
        self.longest = max(map(self._checked_length, self.task.examples), default=1)
        self._allocate(0, 0)

    def _checked_length(self, example: LabelledText) -> int:
        """Returns the example's number of words. Raises InputError if the example does not suit the task.

        A task with no train split has no labels to check against. It is only for another run to play, which
        checks them against its own.
        """
        length = example.length
        try:
            if example.label and self._label_indices and example.label not in self._label_indices:
                raise InputError(f"the label {example.label!r} is not among those that are trained on")
            if bool(example.second) != self.vocabulary.has_pairs:
                wanted = f"pairs, with {PAIR_MARK} between" if self.vocabulary.has_pairs else "single texts"
                raise InputError(f"this task is of {wanted}")
            self.options.check_length(length)
        except InputError as error:
            place = example.place or example.source
            raise InputError(f"{place}: {error}" if place else str(error)) from None
        return length

    def _prepare(self, example: int) -> Text:
        return self._encode(self.task.examples[example])

    def _prepare_sentence(self, sentence: Sentence) -> Text:
        first, mark, second = (part.strip(" ") for part in " ".join(as_words(sentence)).partition(PAIR_MARK))
        if not first or (mark and not second):
            raise InputError("a text has no words")
        example = LabelledText(first, "", "", "", second)
        self._checked_length(example)
        return self._encode(example)

    def _encode(self, example: LabelledText) -> Text:
        numbers = self.vocabulary.numbers(example.words)
        if example.tree:
            reach = trees.longest_constituent_stops(trees.actions_to_joins(example.tree), len(numbers))
        else:
            reach = np.zeros_like(numbers)
        return Text(example, numbers, example.first_length, reach)

    def _new_pool(self, slots: int, length: int) -> LatentPool:
        return LatentPool(
            heads=np.zeros((slots, stepping.HEADER_WIDTH), np.int32),
            rows=np.zeros((slots, length, stepping.ROW_WIDTH), np.int32),
            choices=np.zeros((slots, 2 * length), np.int32),
        )

    def _length(self, prepared: Text) -> int:
        return len(prepared.numbers)

    def _start(self, slot: int, example: int, prepared: Text) -> None:
        stepping.start(self.pool.heads[slot], self.pool.rows[slot], prepared.numbers, prepared.first_length)

    def _copy(self, source: Self, source_slot: int, slot: int) -> None:
        example, text = source._playing[source_slot]
        length = len(text.numbers)
        head, rows, choices = (array[source_slot].copy() for array in source.pool)
        self._start(slot, example, text)  # So that a subclass forgets the slot's previous episode.
        self.pool.heads[slot] = head
        self.pool.rows[slot, :length] = rows[:length]
        self.pool.choices[slot, : 2 * length] = choices[: 2 * length]

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        return _as_packed(stepping.observe(self.pool.heads, self.pool.rows, slots))

    def _step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_masked, statuses = stepping.step(*self.pool, slots, choices, self._kernel_step_limit)
        return np.where(is_masked, self.options.reward_invalid, 0.0), statuses

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        rewards, statuses = self.step(np.array([slot]), np.array([choice]))
        return float(rewards[0]), int(statuses[0])

    def status(self, slot: int) -> int:
        return stepping.status(self.pool.heads[slot], self._kernel_step_limit)

    def _choices(self, slot: int) -> np.ndarray:
        return self.pool.choices[slot, : stepping.steps_taken(self.pool.heads[slot])].copy()

    def _replay(self, trajectories: Sequence[Trajectory], prepared: list[Text]) -> Packed[np.ndarray]:
        sizes = [
            (len(text.numbers), text.first_length, len(choices), first)
            for text, (_, choices, first) in zip(prepared, trajectories, strict=True)
        ]
        words = np.concatenate([text.numbers for text in prepared])
        return _as_packed(stepping.replay(words, concatenated_choices(trajectories), np.array(sizes)))

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        raise InputError(
            "the latent environment has no oracle. To imitate given trees, use --trees supervised"
        )

    def reward_inputs(self, examples: Sequence[int]) -> Mapping[str, np.ndarray]:
        """Returns the examples' `labels`, [examples], and the `reach` of the corpus's trees, [words]."""
        texts = list(map(self.prepared, examples))
        labels = np.array([self._label_indices[text.example.label] for text in texts], np.int64)
        return {"labels": labels, "reach": np.concatenate([text.reach for text in texts])}

    def joins(self, slot: int) -> np.ndarray:
        """Returns the start, middle and stop of each phrase built so far, [reduces, 3], in order."""
        head = self.pool.heads[slot]
        reduces = head[stepping.READ] - head[stepping.DEPTH]
        return self.pool.rows[slot, :reduces, stepping.JOIN :].copy()

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        """Measures an ended episode. The return counts only masked actions, and no optimum is known."""
        text = self.playing(slot)
        length, first_length, words_read, depth, masked_actions = self.pool.heads[slot].tolist()
        reduces = words_read - depth
        steps = words_read + reduces + masked_actions
        total_reward = float(masked_actions * self.options.reward_invalid) if masked_actions else 0.0
        status = self.status(slot)
        metrics = episode_metrics(total_reward, steps, math.nan, status, masked_actions)
        if detailed and status == Status.PARSED:
            gold_joins = trees.actions_to_joins(text.example.tree) if text.example.tree else None
            metrics |= trees.tallies(self.joins(slot), gold_joins, first_length, length)
        return metrics

    def tree(self, slot: int) -> Tree | None:
        words = self.playing(slot).example.words
        return trees.as_tree(self.joins(slot), words) if self.status(slot) == Status.PARSED else None


def _as_packed(arrays: tuple[np.ndarray, ...]) -> Packed[np.ndarray]:
    """Wraps what `stepping.observe` or `stepping.replay` returns, without the rows that were not needed."""
    words, joins, states, (word_offsets, join_offsets, state_offsets), actions, action_offsets = arrays
    sequences = {
        "words": Rows(words, word_offsets, SEQUENCES["words"]),
        "joins": Rows(joins[: join_offsets[-1]], join_offsets, SEQUENCES["joins"]),
    }
    candidates = Rows(actions[: action_offsets[-1]], action_offsets, ("action",))
    return Packed(sequences, Rows(states, state_offsets, stepping.STATE_COLUMNS), candidates)

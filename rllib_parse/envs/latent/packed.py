"""Shift-reduce episodes behind the packed protocol."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rllib_parse.core.base_env import BasePackedEnv, check_choices
from rllib_parse.core.common_options import PlayOptions
from rllib_parse.core.metrics import episode_metrics
from rllib_parse.core.packed import Packed, Rows
from rllib_parse.core.protocol import OWN_SENTENCE, Sentence, Status, Trajectory, check_trajectories
from rllib_parse.core.task import as_words, load_task
from rllib_parse.data.tree import Tree
from rllib_parse.envs.latent import stepping, trees
from rllib_parse.envs.latent.example import LabelledText
from rllib_parse.envs.latent.options import LatentOptions, LatentTaskOptions
from rllib_parse.envs.latent.task import LatentTask
from rllib_parse.utils.errors import InputError

PAIR_MARK = "|||"  # Between the two texts of a user's own pair.


class LatentEnvOptions(LatentTaskOptions, LatentOptions, PlayOptions):
    pass


class Text(NamedTuple):
    example: LabelledText
    numbers: np.ndarray
    first_length: int
    reach: np.ndarray  # As `trees.reach_of` has it for the given tree, or zeros if there is none.


class PackedLatentEnv(BasePackedEnv[LatentTask, Text]):
    """Any number of episodes, each in a numbered slot. The keywords are those of `LatentEnvOptions`.

    No licensed action earns anything here. The reward is a classifier's, which `reward_inputs` serves.
    """

    task_class = LatentTask

    def __init__(self, task: LatentTask | None = None, **keywords: Any) -> None:
        self.options = options = self.checked_options(LatentEnvOptions, keywords)
        super().__init__(task or load_task(env="latent", **dict(options.part(LatentTaskOptions))), options)  # type: ignore[arg-type]
        self.vocabulary, self._limit = self.task.grammar, options.step_limit or 0
        self._labels = {label: number for number, label in enumerate(self.vocabulary.labels)}
        self.longest = max(map(self._checked_length, self.task.examples), default=1)
        self.heads = np.zeros((0, stepping.HEAD_WIDTH), np.int32)
        self.rows, self.made = np.zeros((0, 0, stepping.ROW_WIDTH), np.int32), np.zeros((0, 0), np.int32)

    def _checked_length(self, example: LabelledText) -> int:
        """A task that has no train split is only for another run to play, which checks its labels."""
        try:
            if example.label and self._labels and example.label not in self._labels:
                raise InputError(f"the label {example.label!r} is not among those that are trained on")
            if bool(example.second) != self.vocabulary.has_pairs:
                wanted = f"pairs, with {PAIR_MARK} between" if self.vocabulary.has_pairs else "single texts"
                raise InputError(f"this task is of {wanted}")
            self.options.check_length(length := example.length)
        except InputError as error:
            raise InputError(f"{example.place or example.source}: {error}".removeprefix(": ")) from None
        return length

    def _prepare(self, example: int) -> Text:
        return self._text(self.task.examples[example])

    def _text(self, example: LabelledText) -> Text:
        numbers = self.vocabulary.numbers(example.words)
        reach = trees.reach_of(trees.joins_of(example.tree), len(numbers)) if example.tree else numbers * 0
        return Text(example, numbers, example.first_length, reach)

    def reset_to_sentence(self, slot: int, sentence: Sentence) -> None:
        first, mark, second = (one.strip(" ") for one in " ".join(as_words(sentence)).partition(PAIR_MARK))
        if not first or (mark and not second):
            raise InputError("a text has no words")
        self._checked_length(example := LabelledText(first, "", "", "", second))
        self._start(slot, OWN_SENTENCE, self._text(example))

    def _start(self, slot: int, example: int, prepared: Text) -> None:
        (slots, width, _), length = self.rows.shape, len(prepared.numbers)
        if slot >= slots or length > width:
            more, wider = (slot + 1) * (slot >= slots), (2 * length - width) * (length > width)
            self.heads = np.pad(self.heads, ((0, more), (0, 0)))
            self.rows = np.pad(self.rows, ((0, more), (0, wider), (0, 0)))
            self.made = np.pad(self.made, ((0, more), (0, 2 * wider)))
        stepping.start(self.heads[slot], self.rows[slot], prepared.numbers, prepared.first_length)
        self._playing[slot] = example, prepared

    def copy_from(self, source: Self, source_slot: int, slot: int) -> None:
        length = len(source.playing(source_slot).numbers)
        head, rows, made = (one[source_slot].copy() for one in (source.heads, source.rows, source.made))
        self.restart_from(source, source_slot, slot)
        self.heads[slot], self.rows[slot, :length] = head, rows[:length]
        self.made[slot, : 2 * length] = made[: 2 * length]

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        return _as_packed(*stepping.observe(self.heads, self.rows, slots))

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        check_choices(slots, choices)
        is_masked, statuses = stepping.step(self.heads, self.rows, self.made, slots, choices, self._limit)
        return np.where(is_masked, self.options.reward_invalid, 0.0), statuses

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        rewards, statuses = self.step(np.array([slot]), np.array([choice]))
        return float(rewards[0]), int(statuses[0])

    def trajectory(self, slot: int) -> Trajectory:
        return Trajectory(
            self._playing[slot][0], self.made[slot, : stepping.steps_taken(self.heads[slot])].copy()
        )

    def replay(self, trajectories: Sequence[Trajectory]) -> Packed[np.ndarray]:
        check_trajectories(trajectories)
        texts = [self.prepared(one.example) for one in trajectories]
        sizes = [
            (len(text.numbers), text.first_length, len(one.choices), one.first)
            for text, one in zip(texts, trajectories, strict=True)
        ]
        choices = np.concatenate([one.choices for one in trajectories], dtype=np.int32)
        return _as_packed(
            *stepping.replay(np.concatenate([one.numbers for one in texts]), choices, np.array(sizes))
        )

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        raise InputError(
            "the latent environment has no oracle. To imitate given trees, use --trees supervised"
        )

    def reward_inputs(self, examples: Sequence[int]) -> Mapping[str, np.ndarray]:
        """`labels` [episodes], and the given trees' `reach` [words]."""
        texts = list(map(self.prepared, examples))
        labels = np.array([self._labels[text.example.label] for text in texts], np.int64)
        return {"labels": labels, "reach": np.concatenate([text.reach for text in texts])}

    def status(self, slot: int) -> int:
        return stepping.status(self.heads[slot], self._limit)

    def joins(self, slot: int) -> np.ndarray:
        head = self.heads[slot]
        return self.rows[slot, : head[stepping.READ] - head[stepping.DEPTH], stepping.JOIN :].copy()

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        text, (length, first_length, read, depth, masked) = self.playing(slot), self.heads[slot].tolist()
        total, status = masked and masked * self.options.reward_invalid, self.status(slot)
        found = episode_metrics(float(total), 2 * read - depth + masked, math.nan, status, masked)
        if detailed and status == Status.PARSED:
            given = trees.joins_of(text.example.tree) if text.example.tree else None
            found |= trees.tallies(self.joins(slot), given, first_length, length)
        return found

    def tree(self, slot: int) -> Tree | None:
        words = self.playing(slot).example.words
        return trees.as_tree(self.joins(slot), words) if self.status(slot) == Status.PARSED else None

    def why_unfinished(self, slot: int) -> str | None:
        return f"step_limit={self._limit} was reached" if self.status(slot) == Status.STEP_LIMIT else None


def _as_packed(*arrays: np.ndarray) -> Packed[np.ndarray]:
    words, joins, states, (of_words, of_joins, of_states), actions, of_actions = arrays
    sequences = {
        "words": Rows(words, of_words, ("word",)),
        "joins": Rows(joins[: of_joins[-1]], of_joins, stepping.JOIN_COLUMNS),
    }
    candidates = Rows(actions[: of_actions[-1]], of_actions, ("action",))
    return Packed(sequences, Rows(states, of_states, stepping.STATE_COLUMNS), candidates)

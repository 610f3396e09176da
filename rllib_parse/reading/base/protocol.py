"""What the table of `read`, the viewer and the studies know of a reader."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rllib_parse.corpora.stimuli import Stimulus, Vocabulary
from rllib_parse.corpora.tree import Tree

# The columns that every reader's table has. One that it does not measure stays empty.
MEASURES = ("steps", "predicts", "completes", "reopens", "entropy", "value_change", "open_constituents")


class Parse(NamedTuple):
    """Of a held-out sentence."""

    gold: Tree
    tree: Tree | None
    kept_on: bool  # Whether no word was given up.
    is_derivable: bool = True


class Analysis(NamedTuple):
    tree: Tree
    log_probability: float | None  # In bits. A searcher's is given the words so far, and a PCFG's is not.


class Reader(Protocol):
    """A *reading* is the reader's own record of one sentence. Others use only its `tree` and `given_up`."""

    task: Any
    vocabulary: Vocabulary
    columns: tuple[str, ...]
    is_paced: bool  # Whether its steps belong to words.
    is_stochastic: bool
    has_heavy_tail: bool  # If so, its effort is the logarithm of its steps.
    has_beam: bool  # Whether it knows its tags and its likeliest analyses at every word.
    language_model: str | None  # Whose surprisal its table has.
    version: str | None  # What its outputs record of it.
    give_up_note: str

    def check_limits(self, tokens: Sequence[str]) -> None:
        """Raises an `InputError` if a sentence is past one."""

    def read_all(self, sentences: Sequence[Sequence[str]], seed: Sequence[int] | None = None) -> list[Any]:
        """Greedy, or with a seed stochastic. Every sentence gets the same draws, so none sways another."""

    def measures(self, word_count: int, sentences: list[tuple[Stimulus, Any]]) -> dict[str, np.ndarray]:
        """By word of one item: `gave_up`, and those of `columns` that its readings give.

        `prefix_probability` comes as its logarithm in bits, which cannot underflow.
        """

    def tags(self, tokens: Sequence[str], reading: Any) -> list[str]:
        """By token, its likeliest as it is read. With no beam, there are none."""

    def analyses(self, tokens: Sequence[str], reading: Any, read: int) -> list[Analysis]:
        """The likeliest trees over the first `read` tokens, in order. With no beam, `read` must be all."""

    def episode(self, tokens: list[str]) -> dict[str, Any]:
        """For the viewer, in the form of viewer_states.py."""

    def held_out(self, split: str) -> tuple[list[Parse], dict[str, Any]]:
        """Its parses of its own task's sentences, and any tables of its own about them."""


def signature(reader: Reader | None) -> dict[str, str]:
    """The last column of its tables, or the last entry of its results."""
    return {"reader_version": reader.version} if reader and reader.version else {}

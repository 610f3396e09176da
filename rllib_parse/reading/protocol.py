"""What the table of `read`, the viewer and the studies know of a reader.

A reading, step by step, as the viewer's page takes it.

An episode has the `words`, which are tokens, the partial trees as `edges`, and the `states` before and after
each step. A state's `analysis`, and any `abandoned` one, list edges. In a tree, a number stands for an edge.

F1 on held-out trees, with its bootstrap.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rllib_parse.data.stimuli import Stimulus, Vocabulary
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_scores import BRACKET_TALLIES, bracket_tallies, f1
from rllib_parse.evaluation.intervals import interval, sum_resamples

SHORT = 20  # The most tokens in a sentence that counts as short, which a PCFG can parse.


def bounds(resamples: np.ndarray) -> dict[str, float]:
    _, low, high = interval(resamples)
    return {"low": low, "high": high}


def f1_resamples(pairs: Iterable[tuple[Tree, Tree | None]]) -> np.ndarray:
    tallies = np.array([bracket_tallies(gold.brackets(), tree) for gold, tree in pairs], float)
    with np.errstate(invalid="ignore"):
        return f1(*sum_resamples(tallies.reshape(-1, len(BRACKET_TALLIES))).T)


State = dict[str, Any]


def mark_repair(own: list[State], abandoned: list[int], reread_from: int) -> None:
    """`own` are the states at the token that made it."""
    for state in own:
        state |= {"abandoned": abandoned, "reread_from": reread_from}


def dead_end(
    vocabulary: Vocabulary, token: str, last: State, analysis: list[int], edges: list[dict]
) -> State:
    """The state after `last`, in which the token is given up."""
    waiting = [edges[number] for number in analysis if edges[number]["wants"]]
    wanted = f"{waiting[-1]['wants'][0]}, to go on with {waiting[-1]['tree'][0]}" if waiting else "a sentence"
    is_lacking = token not in vocabulary.word_numbers and not vocabulary.is_open
    cause = f"The grammar lacks {token!r}" if is_lacking else f"A dead end at {token!r}"
    return last | {
        **{"action": "give up", "is_effort": False, "candidates": [], "analysis": analysis},
        **{
            "newest": analysis[-1] if analysis else None,
            "dead_end": f"{cause}. The reader waited for {wanted}.",
        },
    }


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

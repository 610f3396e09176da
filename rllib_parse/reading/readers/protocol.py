"""The `Reader` interface, and the helpers that its implementations share.

A reader is an incremental parser that reports its effort at each word. `read`, `view` and the studies use
readers only through this interface. The helpers score held-out parses, and build the viewer's states.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from rllib_parse.data.stimuli import Stimulus, Vocabulary
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_scores import BRACKET_TALLIES, bracket_tallies, f1
from rllib_parse.evaluation.intervals import interval, sum_resamples
from rllib_parse.utils.types import Json, Results

if TYPE_CHECKING:
    from rllib_parse.core.task import BaseTask

# The columns of every reader that counts steps. Those that a reader does not measure stay empty.
MEASURES = ("steps", "predicts", "completes", "reopens", "entropy", "value_change", "open_constituents")
MAX_SHORT_TOKENS = 20  # The PCFG baseline parses only sentences of up to this length.

State: TypeAlias = Json  # One frame of the viewer. See `Reader.episode`.


class Parse(NamedTuple):
    """A reader's parse of a held-out sentence, beside the gold tree."""

    gold: Tree
    tree: Tree | None
    attached_every_word: bool  # False if the reader gave up on any.
    is_derivable: bool = True  # Whether the reader's grammar can derive the gold tree.


class Analysis(NamedTuple):
    """A full or partial tree, with its base-2 log probability if the reader has one.

    A searcher's probability is conditional on the words so far. A PCFG's is the joint probability.
    """

    tree: Tree
    log_probability: float | None


class SentenceReading(Protocol):
    """The part of a reader's record of one sentence that other code may use."""

    @property
    def tree(self) -> Tree | None: ...

    @property
    def given_up(self) -> list[int]:
        """The positions of the tokens that were not attached within the word budget."""


ReadingT = TypeVar("ReadingT", bound=SentenceReading)


class Reader(Protocol[ReadingT]):
    """An incremental parser. It records each sentence in a *reading*, from which it computes its measures."""

    vocabulary: Vocabulary
    columns: tuple[str, ...]  # The names of its measures, in the table's order.
    is_paced: bool  # Whether it reads self-paced, so that each step belongs to a word.
    is_stochastic: bool  # Whether it can sample readings.
    has_heavy_tail: bool  # Whether its steps are heavy-tailed, so that studies take their logarithm.
    has_beam: bool  # Whether it knows its tags and its likeliest analyses at every word.
    language_model: str | None  # The model whose surprisal its table has by default.
    version: str | None  # Written to its outputs as `reader_version`.
    give_up_note: str  # The `note` of a word that it gave up on.

    @property
    def task(self) -> "BaseTask":
        """The task that it was trained on."""

    def check_limits(self, tokens: Sequence[str]) -> None:
        """Raises `InputError` if the sentence is too long or too ambiguous for this reader."""

    def read_all(
        self, sentences: Sequence[Sequence[str]], seed: Sequence[int] | None = None
    ) -> list[ReadingT]:
        """Reads the sentences greedily, or by sampling if there is a seed.

        Every sentence gets the same random draws, so its reading does not depend on the other sentences.
        """

    def measures(self, word_count: int, sentences: list[tuple[Stimulus, ReadingT]]) -> dict[str, np.ndarray]:
        """Returns a [word_count] array for `gave_up` and for each of `columns` that one item's readings give.

        `prefix_probability` is returned as its base-2 logarithm, which cannot underflow. The last word of a
        sentence that is not finished gets what it would get if more words followed.
        """

    def tags(self, tokens: Sequence[str], reading: ReadingT) -> list[str]:
        """Returns each token's likeliest part of speech when it was read, or [] if there is no beam."""

    def analyses(self, tokens: Sequence[str], reading: ReadingT, tokens_read: int, /) -> list[Analysis]:
        """Returns the likeliest trees over the first `tokens_read` tokens, best first.

        A reader with no beam has trees only for the whole sentence.
        """

    def prefix_analyses(self, tokens: Sequence[str], reading: ReadingT) -> list[Analysis]:
        """Returns the likeliest partial trees over all the tokens of an unfinished sentence, or []."""

    def episode(self, tokens: list[str]) -> Json:
        """Reads one sentence, and returns the step-by-step record that the viewer displays.

        It has the tokens as `words`, the partial trees as `edges`, and the `states` before and after each
        step. A state's `analysis` and `abandoned` analysis are lists of indices into `edges`. Within a tree,
        an integer also stands for an edge. A chart's episode also has its `grammar`, and in each state that
        follows a wasted step, what the `oracle` would have done.
        """

    def held_out(self, split: str) -> tuple[list[Parse], Results]:
        """Returns its parses of a split of its task, and any further tables about them, by name."""


def version_entry(reader: Reader | None) -> dict[str, str]:
    """Returns the `reader_version` entry that ends rows and results, or {} if the reader has no version."""
    return {"reader_version": reader.version} if reader and reader.version else {}


def bounds(resamples: np.ndarray) -> dict[str, float]:
    """Returns the `low` and `high` ends of a bootstrap confidence interval."""
    _, low, high = interval(resamples)
    return {"low": low, "high": high}


def f1_resamples(pairs: Iterable[tuple[Tree, Tree | None]]) -> np.ndarray:
    """Returns the bracket F1 of (gold, predicted) pairs, followed by its bootstrap resamples."""
    tallies = np.array([bracket_tallies(gold.brackets(), tree) for gold, tree in pairs], float)
    with np.errstate(invalid="ignore"):
        return f1(*sum_resamples(tallies.reshape(-1, len(BRACKET_TALLIES))).T)


def mark_repair(token_states: list[State], abandoned: list[int], reread_from: int) -> None:
    """Marks a token's states as a reanalysis, with the old analysis and the first token that changed."""
    for state in token_states:
        state |= {"abandoned": abandoned, "reread_from": reread_from}


def dead_end(
    vocabulary: Vocabulary, token: str | None, last: State, analysis: list[int], edges: list[Json]
) -> State:
    """Returns the viewer's state after `last`, which explains why the reader gave up on `token`.

    A token of None stands for the end of the sentence.
    """
    incomplete = [edges[number] for number in analysis if edges[number]["wants"]]
    if incomplete:
        expected = f"{incomplete[-1]['wants'][0]}, to go on with {incomplete[-1]['tree'][0]}"
    else:
        expected = "a sentence"
    if token is None:
        cause = "The sentence ends too soon"
    elif token in vocabulary.word_numbers or vocabulary.is_open:
        cause = f"A dead end at {token!r}"
    else:
        cause = f"The grammar lacks {token!r}"
    return {
        "read": last["read"],
        "edges": last["edges"],
        "action": "give up",
        "is_effort": False,
        "analysis": analysis,
        "newest": analysis[-1] if analysis else None,
        "dead_end": f"{cause}. The reader waited for {expected}.",
    }

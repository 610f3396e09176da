"""Protocols for what only some families can do, with the request and the result of `parse`.

A family has an ability if it defines that protocol's methods. Commands test for one with `isinstance`.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from rllib_parse.core.options import Options
from rllib_parse.core.protocol import PackedEnv, Player, Sentence
from rllib_parse.core.task import BaseTask
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.types import Json, Results, Settings

Item = tuple[Sentence, Json]  # A sentence, and the other fields of its row if it comes from a table.
EnvT = TypeVar("EnvT", bound=PackedEnv)


class ParseRequest(NamedTuple):
    """The sentences that a family's `parse` is asked to play: first `items`, and then those of `file`.

    Attributes:
        items: Pairs of a sentence, as text or words, and the `fields` to copy into its row of the result.
        file: A file of further sentences, or None.
        columns: The columns that hold the sentences, if the file is a table.
        encoding: The file's encoding, if it is not Unicode.
        options: Episode options that override those of the run.
        region_mark: The mark that separates regions in the sentences, or None.
    """

    items: list[Item]
    file: StrPath | None
    columns: Sequence[str]
    encoding: str | None
    options: Settings
    region_mark: str | None = None


class Parses(list[Results]):
    """The result of `parse`: a list with one dictionary for each sentence, and the same as text.

    Args:
        rows: For each sentence, its `words`, `tree` and `steps`, and whatever its family adds. A sentence
            with no tree has the `reason`.
        text: What the command prints. It is kept as an attribute, and so is `is_format`.
        is_format: Whether the text is in a file format, such as CoNLL-U, and not just for people to read.
    """

    def __init__(self, rows: Iterable[Results] = (), text: str = "", is_format: bool = False) -> None:
        super().__init__(rows)
        self.text = text
        self.is_format = is_format


class Agent(Protocol[EnvT]):
    """The part of a trained policy that a family uses."""

    def make_env(self, **keywords: object) -> EnvT:
        """Builds an environment with the policy's task and rules, which the keywords override."""

    def player(self, env: EnvT) -> Player:
        """Returns a player that chooses for one batch of the environment's episodes."""


@runtime_checkable
class ParsesSentences(Protocol):
    """A family whose agents can play a user's sentences, for the `parse` command."""

    def parse(self, policy: Agent, request: ParseRequest) -> Parses:
        """Plays the request's sentences with a trained policy."""


@runtime_checkable
class TakesGrammar(Protocol):
    """A family that can play a user's sentences under a user's grammar."""

    def parse_with_grammar(self, grammar: object, request: ParseRequest) -> Parses:
        """Plays the request's sentences with the oracle. `grammar` is a grammar or a file."""

    def task_under(
        self, run_task: BaseTask, grammar: object, level: int | None, encoding: str | None
    ) -> BaseTask:
        """Returns the task under which an agent plays a user's sentences.

        It has the `grammar`, or that of the generated `level`. If neither is named, it is `run_task`.
        """


@runtime_checkable
class ReadsAlignedFiles(Protocol):
    """A family that can be evaluated on a source file and a reference file, aligned line by line."""

    def test_set(self, source: StrPath, reference: StrPath) -> dict[str, object]:
        """Returns the task options that make the two files the test split."""


@runtime_checkable
class ReadsWordVectors(Protocol):
    """A family whose models can start from pretrained word vectors."""

    def read_word_vectors(self, task: BaseTask, options: Options) -> np.ndarray | None:
        """Reads the vectors that the family's `vector_options` ask for, or returns None if they ask for none.

        The vectors fill each of the model's buffers that is named `word_vectors`.
        """

    def stand_in_vectors(self, task: BaseTask) -> np.ndarray | None:
        """Returns what those buffers hold if no vectors were read, or None if results need not say so."""


@runtime_checkable
class ComparesTrees(Protocol):
    """A family that can measure how far runs agree on their trees, for the `compare` command."""

    def agreement(self, a: Sequence[Path], b: Sequence[Path]) -> dict[str, float]:
        """Returns the similarity of the trees of two groups of runs: `within_a`, `within_b` and `between`."""


@runtime_checkable
class DescribesScoring(Protocol):
    """A family whose results say how they were scored."""

    def scoring_details(self) -> Results:
        """Returns the entries to add to results, such as a scorer's signature."""


@runtime_checkable
class ChoosesOnValidation(Protocol):
    """A family that tunes some episode options on the validation split, once training has ended."""

    def chosen_options(self, policy: Agent) -> dict[str, object]:
        """Returns the values of those options for the trained policy."""

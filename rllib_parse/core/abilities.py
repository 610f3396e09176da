"""What only some families can do. A family has an ability if it has that protocol's methods."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from rllib_parse.core.family import Results
from rllib_parse.core.parses import ParseRequest, Parses
from rllib_parse.core.protocol import PackedEnv, Player
from rllib_parse.utils.files import StrPath

EnvT = TypeVar("EnvT", bound=PackedEnv)


class Agent(Protocol[EnvT]):
    """What a family needs of a trained policy."""

    def make_env(self, **keywords: object) -> EnvT: ...

    def player(self, env: EnvT) -> Player: ...


@runtime_checkable
class ParsesSentences(Protocol):
    def parse(self, policy: Any, request: ParseRequest) -> Parses:
        """Plays a user's own sentences with a trained `Agent`."""


@runtime_checkable
class TakesGrammar(Protocol):
    def parse_with_grammar(self, grammar: object, request: ParseRequest) -> Parses:
        """Plays a user's own sentences with the oracle."""

    def task_under(self, own: Any, grammar: object, level: int | None, encoding: str | None) -> Any:
        """The task under which an agent plays a user's sentences. It is `own` if nothing else is named."""


@runtime_checkable
class ReadsAlignedFiles(Protocol):
    def test_set(self, source: StrPath, reference: StrPath) -> dict[str, object]:
        """The task options that make two line-aligned files the test split."""


@runtime_checkable
class ReadsWordVectors(Protocol):
    def read_word_vectors(self, task: Any, options: Any) -> np.ndarray | None:
        """What `vector_options` ask for. It fills the model's buffers that are named `word_vectors`."""

    def stand_in_vectors(self, task: Any) -> np.ndarray | None:
        """What those buffers hold if none were read, where results should say so."""


@runtime_checkable
class ComparesTrees(Protocol):
    def agreement(self, a: Sequence[Path], b: Sequence[Path]) -> dict[str, float]:
        """For `compare`: how alike the runs' structures are, `within_a`, `within_b` and `between`."""


@runtime_checkable
class SignsScores(Protocol):
    def about_scores(self) -> Results:
        """What results carry to say how they were scored."""


@runtime_checkable
class ChoosesOnValidation(Protocol):
    def chosen_options(self, policy: Any) -> dict[str, object]:
        """The episode options that are chosen on validation, once training has ended."""

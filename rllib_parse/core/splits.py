"""Which corpus is read, and how its sentences are split."""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import ClassVar, Literal, Self, cast, get_args

from pydantic import field_validator, model_validator

from rllib_parse.core.options import Options, option
from rllib_parse.utils.files import check_encoding

ENCODING_HELP = "The encoding of files that are not Unicode, such as cp1251. By default, Windows-1252."
FOLDS_VALIDATION = 0.2
Split = Literal["train", "validation", "test", "all"]
Splitter = Callable[[str | None, Sequence[str]], Split]
SPLITS: tuple[Split, ...] = get_args(Split)[:3]


def one_or_many(value: object) -> tuple[object, ...]:
    """A validator for an option that may be repeated."""
    values = value if isinstance(value, list | tuple) else [value]
    if not values:
        raise ValueError("give at least one")
    return tuple(os.fspath(one) if isinstance(one, os.PathLike) else one for one in values)


class CorpusOptions(Options):
    # An option that goes back to its default when `evaluate` is given another value for the one it names.
    follows: ClassVar[Mapping[str, str]] = {}

    corpus: tuple[str, ...] = option(("sample",), "A corpus name, file or folder. Repeat for several.")
    shares: tuple[float, float, float] = option(
        (80, 10, 10),
        "Train/validation/test shares: 80/10/10.",
        idle=lambda own: own.fold is not None and "with folds",
    )
    split_seed: int = option(0, "The seed of the split, apart from the training seed.", ge=0)
    fold: int | None = option(
        None, "Test on this fold, from 0, in place of --shares. A fifth validates.", ge=0
    )
    fold_count: int = option(
        5, "The number of folds.", idle=lambda own: own.fold is None and "without --fold", ge=2, le=100
    )
    encoding: str | None = option(None, ENCODING_HELP)

    _known_encoding = field_validator("encoding")(check_encoding)
    _several_corpora = field_validator("corpus", mode="before")(one_or_many)

    @field_validator("shares", mode="before")
    @classmethod
    def _read_shares(cls, value: object) -> object:
        shares = re.split(r"[/,\s]+", value.strip()) if isinstance(value, str) else value
        if not isinstance(shares, list | tuple) or len(shares) != 3:
            raise ValueError("give three numbers, such as 80/10/10")
        return shares

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if min(self.shares) < 0 or sum(self.shares) == 0:
            raise ValueError("shares must not be negative, nor all zero")
        if self.fold is not None and self.fold >= self.fold_count:
            raise ValueError(f"the folds are numbered from 0 to {self.fold_count - 1}")
        return self

    def split_of(self, words: Sequence[str], shares: Sequence[float] | None = None) -> Split:
        """With folds, the validation split is the same fifth in each, and is never tested."""
        if self.fold is None:
            return split_of(words, shares or self.shares, self.split_seed)
        point = (_point_of(words, self.split_seed) - FOLDS_VALIDATION) / (1 - FOLDS_VALIDATION)
        return "validation" if point < 0 else "test" if int(point * self.fold_count) == self.fold else "train"

    def splitter(self, named: Collection[str | None]) -> Splitter:
        """From the split that a sentence's file is named as, and its words, to its split. `named` has all.

        Held-out files stay held out, unless nothing else is left to train on. A split that no file gives
        takes its share of the sentences to train on. Folds replace all this.
        """
        present = {name or "train" for name in named}
        given = [split for split in SPLITS if split in present][1:] if self.fold is None else []
        shares = [share * (split not in given) for split, share in zip(SPLITS, self.shares, strict=True)]
        return lambda name, words: cast(Split, name) if name in given else self.split_of(words, shares)


def _point_of(words: Sequence[str], seed: int) -> float:
    """From 0 to 1."""
    return int.from_bytes(hashlib.sha256("\n".join([str(seed), *words]).encode()).digest()[:6]) / 2**48


def split_of(words: Sequence[str], shares: Sequence[float], seed: int) -> Split:
    """Test comes first on the unit line, so that changing the validation share keeps the test set."""
    point = _point_of(words, seed) * sum(shares)
    _, validation, test = shares
    return "test" if point < test else "validation" if point < test + validation else "train"

"""The options that choose a corpus, and the division of its sentences into train, validation and test.

A sentence's split follows from a hash of its words. It therefore does not depend on which other sentences
were read, and repeats of a sentence fall into the same split.
"""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import ClassVar, Literal, Self, cast, get_args

from pydantic import field_validator, model_validator

from rllib_parse.core.options import Options, option
from rllib_parse.utils.files import check_encoding

ENCODING_HELP = "The encoding of files that are not Unicode, such as cp1251. By default, Windows-1252."
FOLDS_VALIDATION_SHARE = 0.2
Split = Literal["train", "validation", "test", "all"]
# Maps the split that a sentence's file is named as, if any, and the sentence's words, to its split.
Splitter = Callable[[str | None, Sequence[str]], Split]
SPLITS: tuple[Split, ...] = get_args(Split)[:3]


def as_option_tuple(value: object) -> tuple[object, ...]:
    """Turns a value or a list of them into a tuple, with paths as text. It validates a repeatable option."""
    values = value if isinstance(value, list | tuple) else [value]
    if not values:
        raise ValueError("give at least one")
    return tuple(os.fspath(entry) if isinstance(entry, os.PathLike) else entry for entry in values)


class CorpusOptions(Options):
    """The base class of a family's `task_options`, which choose a corpus and split it.

    Attributes:
        follows: Maps an option to another that it depends on. When `evaluate` is passed a new value for the
            second, the first goes back to its default.
        corpus: Names of corpora, files or folders. A single one is accepted too.
        shares: The relative sizes of train, validation and test, as three numbers or as text like "80/10/10".
        split_seed: The seed of the split, which is independent of the training seed.
        fold: The fold to test on, from 0, in place of `shares`. A fifth of the sentences then validates.
        fold_count: The number of folds.
        encoding: The encoding of files that are not Unicode. By default it is Windows-1252.
    """

    follows: ClassVar[Mapping[str, str]] = {}

    corpus: tuple[str, ...] = option(("sample",), "A corpus name, file or folder. Repeat for several.")
    shares: tuple[float, float, float] = option(
        (80, 10, 10),
        "Train/validation/test shares: 80/10/10.",
        idle=lambda options: options.fold is not None and "with folds",
    )
    split_seed: int = option(0, "The seed of the split, apart from the training seed.", ge=0)
    fold: int | None = option(
        None, "Test on this fold, from 0, in place of --shares. A fifth validates.", ge=0
    )
    fold_count: int = option(
        5,
        "The number of folds.",
        idle=lambda options: options.fold is None and "without --fold",
        ge=2,
        le=100,
    )
    encoding: str | None = option(None, ENCODING_HELP)

    _known_encoding = field_validator("encoding")(check_encoding)
    _several_corpora = field_validator("corpus", mode="before")(as_option_tuple)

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
        """Assigns a sentence to a split, by a hash of its words and `split_seed`.

        With folds, the validation split is the same fifth in every fold, and is never tested on.

        Args:
            words: The sentence.
            shares: Shares to use in place of the option's. They are ignored with folds.

        Returns:
            `train`, `validation` or `test`.
        """
        if self.fold is None:
            return split_of(words, shares or self.shares, self.split_seed)
        point = _hash_to_unit_interval(words, self.split_seed)
        if point < FOLDS_VALIDATION_SHARE:
            return "validation"
        point_among_folds = (point - FOLDS_VALIDATION_SHARE) / (1 - FOLDS_VALIDATION_SHARE)
        return "test" if int(point_among_folds * self.fold_count) == self.fold else "train"

    def splitter(self, named: Collection[str | None]) -> Splitter:
        """Builds the function that splits a corpus in which some files are named as a split.

        Validation and test files keep their splits, unless nothing else is left to train on. A split that has
        no file takes its share of the training sentences. With folds, the files' names are ignored.

        Args:
            named: The split that each of the corpus's files is named as, or None for a file that is not.

        Returns:
            A function from that name and a sentence's words to the sentence's split.
        """
        held_out: list[Split] = []
        if self.fold is None:
            present = {name or "train" for name in named}
            # The first split that is present is divided by the shares. The others stay as they are.
            held_out = [split for split in SPLITS if split in present][1:]
        shares = [0 if split in held_out else share for split, share in zip(SPLITS, self.shares, strict=True)]
        return lambda name, words: cast(Split, name) if name in held_out else self.split_of(words, shares)


def _hash_to_unit_interval(words: Sequence[str], seed: int) -> float:
    digest = hashlib.sha256("\n".join([str(seed), *words]).encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def split_of(words: Sequence[str], shares: Sequence[float], seed: int) -> Split:
    """Assigns a sentence to a split by a hash of its words, with `shares` for train, validation and test.

    The lowest hashes go to test, so that moving a share between train and validation keeps the test set.
    """
    point = _hash_to_unit_interval(words, seed) * sum(shares)
    _, validation_share, test_share = shares
    if point < test_share:
        return "test"
    return "validation" if point < test_share + validation_share else "train"

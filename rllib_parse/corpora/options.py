"""The options that lead from a corpus to a rung."""

import os
import re
from typing import Any, Literal, Self, get_args

from pydantic import field_validator, model_validator

from rllib_parse.options import Options, option

Split = Literal["train", "validation", "test", "all"]
SPLITS: tuple[Split, ...] = get_args(Split)[:3]
WORD_LIMITS = {4: None, 5: None, 6: 12, 7: 12, 8: 12}


class CorpusOptions(Options):
    corpus: tuple[str, ...] = option(("sample",), "A corpus name, file or folder. Repeat for several.")
    shares: tuple[float, float, float] = option((80, 10, 10), "Train/validation/test shares: 80/10/10.")
    split_seed: int = option(0, "The seed of the split, apart from the training seed.", ge=0)

    @field_validator("corpus", "roots", mode="before", check_fields=False)
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        values = value if isinstance(value, list | tuple) else [value]
        if not values:
            raise ValueError("give at least one")
        return tuple(os.fspath(one) if isinstance(one, os.PathLike) else one for one in values)

    @field_validator("shares", mode="before")
    @classmethod
    def _read_shares(cls, value: Any) -> Any:
        shares = re.split(r"[/,\s]+", value.strip()) if isinstance(value, str) else value
        if not isinstance(shares, list | tuple) or len(shares) != 3:
            raise ValueError("give three numbers, such as 80/10/10")
        return shares

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if min(self.shares) < 0 or sum(self.shares) == 0:
            raise ValueError("shares must not be negative, nor all zero")
        return self


class RungOptions(CorpusOptions):
    height: int = option(4, "The height of the trees.", ge=2)
    max_height: int | None = option(None, "Take all heights from --height to this one.", ge=2)
    max_words: int | None = option(
        None, "Leave out longer sentences; 0 for no limit. Heights 6 to 8 default to 12.", ge=0
    )
    roots: tuple[str, ...] = option(("S",), "A root label to select, or 'any'. Repeat for several.")
    first_child: str = option("NP-SBJ", "The label of the root's first child, or 'any'.")
    adjuncts: bool = option(True, "Keep trees that have adjuncts.")
    keep_punctuation: bool = option(False, "Keep punctuation.")
    strip_function_tags: bool = option(False, "Turn NP-SBJ into NP, after selecting.")
    strict: bool = option(False, "Make an unbalanced tree an error, not a warning.")
    max_depth: int = option(200, "Refuse a treebank with a deeper tree.", ge=1, le=300)

    @model_validator(mode="after")
    def _check_rung(self) -> Self:
        if self.max_height is not None and self.max_height < self.height:
            raise ValueError(f"max_height {self.max_height} is below height {self.height}")
        return self

    @property
    def heights(self) -> range:
        return range(self.height, (self.max_height or self.height) + 1)

    @property
    def word_limit(self) -> int | None:
        return WORD_LIMITS.get(self.heights[-1]) if self.max_words is None else self.max_words or None

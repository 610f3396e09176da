"""The options that select a rung's trees."""

from typing import Self

from pydantic import field_validator, model_validator

from rllib_parse.core.options import option
from rllib_parse.core.splits import CorpusOptions, one_or_many

WORD_LIMITS = {4: None, 5: None, 6: 12, 7: 12, 8: 12}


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
    strict: bool = option(False, "Make a broken tree an error, not a warning.")
    max_depth: int = option(200, "Refuse a treebank with a deeper tree.", ge=1, le=300)

    _several_roots = field_validator("roots", mode="before")(one_or_many)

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

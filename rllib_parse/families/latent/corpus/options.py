"""The options that choose a task's labelled texts."""

from typing import ClassVar

from pydantic import field_validator

from rllib_parse.core.options import option
from rllib_parse.core.splits import CorpusOptions


class LatentTaskOptions(CorpusOptions):
    follows: ClassVar = {"trees_from": "corpus"}

    classes: int = option(
        2,
        "For sst: 2, without the neutral sentences, or 5.",
        idle=lambda own: "sst" not in own.corpus and "without --corpus sst",
    )
    label_column: str = option("label", "For a table: the column of labels.")
    text_column: tuple[str, ...] = option(
        (), "For a table: the column of texts. Repeat for a pair.", max_length=2
    )
    tokenise: bool = option(True, "For a table: split off punctuation and clitics, and not only at spaces.")
    trees_from: str | None = option(None, "Give each text the tree that this run's parser finds for it.")

    @field_validator("classes")
    @classmethod
    def _two_or_five(cls, value: int) -> int:
        if value not in (2, 5):
            raise ValueError("give 2 or 5")
        return value

    @field_validator("text_column", mode="before")
    @classmethod
    def _one_name(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else value

    @field_validator("trees_from", mode="before")
    @classmethod
    def _run_as_text(cls, value: object) -> object:
        return value and str(value)

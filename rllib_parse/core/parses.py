"""The request that the `parse` command passes to a family, and the result that it gets back."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rllib_parse.core.protocol import Sentence
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.types import Json, Results, Settings

Item = tuple[Sentence, Json]  # A sentence, and the other fields of its row if it comes from a table.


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

"""What `parse` gives a family, and gets back."""

from collections.abc import Iterable
from typing import Any

from rllib_parse.core.protocol import Sentence

Item = tuple[Sentence, dict[str, Any]]  # With the `fields` of its row, if it is from a table.


class Parses(list[dict[str, Any]]):
    """A row for each sentence. `text` is what the command writes: for people, or as a file format."""

    def __init__(self, rows: Iterable[dict[str, Any]] = (), text: str = "", is_format: bool = False) -> None:
        super().__init__(rows)
        self.text, self.is_format = text, is_format

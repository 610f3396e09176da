"""A user's own table of texts, or of pairs, with labels."""

import re
from collections.abc import Iterator
from pathlib import Path

from rllib_parse.corpora.sheets import USUAL_NAMES, read_sheet
from rllib_parse.families.latent.corpus.example import LabelledText, tokenised
from rllib_parse.families.latent.corpus.options import LatentTaskOptions
from rllib_parse.utils.errors import InputError

TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".txt")
PAIR_NAMES = (("premise", "hypothesis"), ("sentence1", "sentence2"), ("text1", "text2"))
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test"}
SPLIT_NAMES |= dict.fromkeys(("dev", "val", "valid", "validation"), "validation")


def read_table(path: Path, options: LatentTaskOptions) -> Iterator[LabelledText]:
    """A row's split is that of its `split` column, else of the file's name, else of its words' hash."""
    rows, lines, (label, *columns) = read_sheet(
        path, [options.label_column, *options.text_column], options.encoding
    )
    names = {name.casefold(): name for name in rows[0]}
    columns = columns or _usual_columns(path, names)
    named = {SPLIT_NAMES[one] for one in re.findall("[a-z]+", path.name.lower()) if one in SPLIT_NAMES}
    of_file = named.pop() if len(named) == 1 else None
    for row, line in zip(rows, lines, strict=True):
        place = f"{path}, line {line}"
        texts = [
            tokenised(row[name]) if options.tokenise else " ".join(row[name].split()) for name in columns
        ]
        if empty := [
            name for name, cell in zip([*columns, label], [*texts, row[label]], strict=True) if not cell
        ]:
            raise InputError(f"{place}: the cell under {empty[0]!r} is empty")
        split = _split(row[names["split"]], place) if "split" in names else of_file
        split = split or options.split_of(" ".join(texts).split(" "))
        yield LabelledText(texts[0], row[label], split, path.name, "".join(texts[1:]), place=place)


def _usual_columns(path: Path, names: dict[str, str]) -> list[str]:
    for wanted in (*PAIR_NAMES, *((name,) for name in USUAL_NAMES)):
        if names.keys() >= set(wanted):
            return [names[name] for name in wanted]
    found = ", ".join(map(repr, names.values()))
    raise InputError(f"{path}: no column is named 'text'; found {found}. Name it with --text-column")


def _split(cell: str, place: str) -> str:
    if cell.casefold() not in SPLIT_NAMES:
        raise InputError(f"{place}: the split is {cell!r}, and not train, validation or test")
    return SPLIT_NAMES[cell.casefold()]

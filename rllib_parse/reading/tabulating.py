"""Lays out the measures of a user's texts as rows: one for each word, each region or each of their own rows.

`read` and `TextReader` both join these rows to the user's, as dicts and as a DataFrame.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from numbers import Integral
from typing import NamedTuple

from rllib_parse.data.items import Item, Layout, Source, find_items
from rllib_parse.data.regions import Shown, joined_rows, shown_texts
from rllib_parse.data.sheets import matching_column, rename_clashing_columns
from rllib_parse.data.stimuli import Vocabulary, closed_vocabulary_words
from rllib_parse.data.texts import check_not_word_by_word
from rllib_parse.data.tokens import words_of
from rllib_parse.reading.columns import (
    BASELINE,
    DETAIL,
    LANGUAGE_MODEL,
    MAIN,
    MAX_SPILLOVER,
    NODE_COLUMNS,
    Selection,
    add_spillover,
    builds_trees,
    merged_row,
    select_measures,
    spillover_columns,
)
from rllib_parse.reading.locality import LOCALITY_COSTS
from rllib_parse.reading.measuring import Job, Models, Text, measure_texts
from rllib_parse.reading.readers.protocol import version_entry
from rllib_parse.reading.rows import FLAGS, LM_SURPRISAL, UNCORRECTED, Row
from rllib_parse.utils.errors import InputError, warn

SOURCE_COLUMN = "column"  # Says which of the user's columns a text is from, if several are read.
TREE_COLUMNS = ("sentence_number", "position", "word", "rank", "probability", "tree")
# Users often have their own columns of these names. Theirs keep them, and ours get `OUR_PREFIX`.
YIELDING_COLUMNS = (*BASELINE, "embedding_depth", *LOCALITY_COSTS, LANGUAGE_MODEL)
OUR_PREFIX = "reader_"


class Request(NamedTuple):
    """What a user asks of a table. `read` documents the fields."""

    layout: Layout
    unfinished: bool | str
    by: str
    region_mark: str | None
    single_words: bool
    measures: Sequence[str]
    spillover: int
    uncorrected: bool
    nodes: bool
    samples: int
    seed: int
    trees_at: str | None = None  # None if no table of trees is wanted.


class Additions(NamedTuple):
    """What a table adds to the user's rows."""

    columns: dict[str, str]  # For each of our columns, in order: its name in the table.
    user_columns: dict[str, str]  # The same for those of the user's that the table has.
    rows: list[tuple[int, Row]]  # For each row of the table: the index of the user's row, and our cells.


def as_names(names: str | Sequence[str] | None) -> Sequence[str]:
    """Returns an argument that may be one name or several as a sequence."""
    return [names] if isinstance(names, str) else names or ()


def items_to_read(source: Source, request: Request) -> list[Item]:
    """Checks the request and the table, and returns the table's items. It needs no reader, so it is quick.

    Without a column of items, each cell of a chosen column is an item with one slot.
    """
    _check_request(request, column_count=len(source.sheet.chosen))
    if request.layout.item:
        items = find_items(source, request.layout)
    else:
        items = [
            Item(source.place(index), [[index]], [row[column]], None)
            for index, row in enumerate(source.sheet.rows)
            for column in source.sheet.chosen
        ]
    if not request.single_words:
        check_not_word_by_word([" ".join(item.texts) for item in items])
    if isinstance(request.unfinished, str):
        column = source.column(request.unfinished, "--unfinished-if")
        return [item._replace(is_finished=not source.flag(item.slots[-1][0], column)) for item in items]
    return [item._replace(is_finished=not request.unfinished) for item in items]


def _check_request(request: Request, column_count: int) -> None:
    layout = request.layout
    if request.by not in ("word", "region"):
        raise InputError("--by takes word or region")
    if not isinstance(request.spillover, Integral) or not 0 <= request.spillover <= MAX_SPILLOVER:
        raise InputError(f"--spillover takes a whole number from 0 to {MAX_SPILLOVER}")
    if not layout.item and (layout.position or layout.participant or layout.sentence_id):
        raise InputError("--position, --participant and --sentence-id need --item")
    if layout.item and (request.by == "region" or column_count > 1):
        raise InputError("--item keeps your own rows, so it takes one --column, and no --by")
    if request.seed and not request.samples:
        warn("--seed has no effect without --samples")


def tabulate(
    models: Models, source: Source, items: Sequence[Item], request: Request
) -> tuple[Additions, Additions | None]:
    """Reads each distinct text once, and returns the table of measures, and that of trees if it is wanted."""
    has_items = bool(request.layout.item)
    selection = _selection(models, request)
    shown, has_regions = _shown_texts(items, request, models)
    stops = [_region_stops(text, models.vocabulary) for text in shown]
    texts = [_text(*parts) for parts in zip(items, shown, stops, strict=True)]
    names = {text: f"{source.name}, {item.name}" for text, item in zip(texts, items, strict=True)}
    job = Job(selection.measures, request.samples, request.seed, request.trees_at, must_read_all=has_items)
    measured = measure_texts(models, names, job)

    lags = spillover_columns(selection.spilling, request.spillover)
    provenance = _provenance(models, selection)
    rows: list[tuple[int, Row]] = []
    trees: list[tuple[int, Row]] = []
    for number, (item, text, region_stops) in enumerate(zip(items, texts, stops, strict=True)):
        origin = {SOURCE_COLUMN: source.sheet.chosen[number % len(source.sheet.chosen)]}
        item_rows = _item_rows(measured[text].rows, region_stops, has_items or request.by == "region")
        add_spillover(item_rows, lags)
        for row in item_rows:
            row |= origin | provenance
        empty = {"note": "the cell is empty"} | origin | provenance
        if has_items:
            by_slot = {row["region"]: row for row in item_rows}
            rows += [(row, by_slot.get(n, empty)) for n, slot in enumerate(item.slots, 1) for row in slot]
        else:
            rows += [(item.slots[0][0], row) for row in item_rows or [empty]]
        item_trees = measured[text].trees or [{"note": "it has no tree"}]
        trees += [(item.slots[0][0], row | origin | provenance) for row in item_trees]
    rows.sort(key=lambda pair: pair[0])

    first = [SOURCE_COLUMN] if len(source.sheet.chosen) > 1 else []
    places = _places_lacking(source) if has_items else ["position", "word", "sentence_number"]
    last = [*(FLAGS if models.reader else ()), "note", *provenance]
    ours = [*first, *(["region"] if has_regions else []), *places, *selection.measures, *lags, *last]
    table = _additions(ours, list(source.sheet.rows[0]), rows)
    if not request.trees_at:
        return table, None
    note = ["note"] if any("note" in row for _, row in trees) else []
    theirs = [source.column(name, "--item") for name in request.layout.item] or list(source.sheet.rows[0])
    return table, _additions([*first, *TREE_COLUMNS, *note, *version_entry(models.reader)], theirs, trees)


def _selection(models: Models, request: Request) -> Selection:
    """Returns the measures that the request asks for, after checking that the reader can give its trees."""
    reader = models.reader
    if (request.nodes or request.trees_at) and not builds_trees(reader):
        raise InputError("--nodes and --trees need a reader that builds trees, and here none is run")
    if request.trees_at == "word" and reader and not reader.has_beam:
        raise InputError("only the searcher has its analyses at each word: leave out --trees-at")
    names = list(request.measures or ([MAIN] if request.layout.item else [MAIN, DETAIL]))
    if request.uncorrected:
        names.append(UNCORRECTED)
    if request.nodes:
        names += [*LOCALITY_COSTS, *NODE_COLUMNS]
    return select_measures(names, reader, has_language_model=bool(models.language_model))


def _shown_texts(items: Sequence[Item], request: Request, models: Models) -> tuple[list[Shown], bool]:
    """Returns each item's text as it was shown, with its regions, and whether any regions were marked."""
    vocabulary = models.vocabulary
    if request.layout.item:
        return [joined_rows(item.texts, request.region_mark, vocabulary) for item in items], False
    texts = [item.texts[0] for item in items]
    if not request.region_mark:
        for sign in "|/":
            if sign in closed_vocabulary_words(vocabulary) and any(sign in text.split() for text in texts):
                raise InputError(
                    f"{sign!r} is a word of the grammar, and may also mark regions. Give --region-mark"
                )
    shown, mark = shown_texts(texts, request.region_mark, vocabulary)
    if request.by == "region" and not mark:
        raise InputError("--by region needs stimuli whose regions are marked with | or /")
    return shown, bool(mark)


def _region_stops(shown: Shown, vocabulary: Vocabulary) -> list[int]:
    """Returns 0, and then the number of words up to the end of each region."""
    return [0, *accumulate(len(words_of(region, vocabulary.word_numbers)) for region in shown.regions)]


def _text(item: Item, shown: Shown, region_stops: list[int]) -> Text:
    if item.sentence_starts is None:
        return Text(shown.text, None, item.is_finished)
    return Text(shown.text, tuple(region_stops[slot] for slot in item.sentence_starts), item.is_finished)


def _item_rows(word_rows: list[Row], region_stops: list[int], by_region: bool) -> list[Row]:
    """Returns new rows for an item's words, or for its regions that have words, with the regions' numbers."""
    rows = []
    for number, (start, stop) in enumerate(pairwise(region_stops), 1):
        region = word_rows[start:stop]
        parts = [merged_row(region)] if by_region and region else region
        rows += [row | {"region": number} for row in parts]
    return rows


def _provenance(models: Models, selection: Selection) -> Row:
    """Returns the cells that name the language model, if its surprisal is in the table, and the reader."""
    has_surprisal = LM_SURPRISAL in selection.measures or UNCORRECTED in selection.measures
    name = {LANGUAGE_MODEL: models.language_model} if has_surprisal else {}
    return name | version_entry(models.reader)


def _places_lacking(source: Source) -> list[str]:
    """Returns which of `position` and `sentence_number` to add to the user's rows: those that they lack."""
    places = ("position", "sentence_number")
    return [name for name in places if not matching_column(source.sheet.rows[0], [name])]


def _additions(ours: list[str], theirs: list[str], rows: list[tuple[int, Row]]) -> Additions:
    """Names our columns and the user's so that none clash."""
    names = {}
    for column in ours:
        measure = column.partition("_lag")[0]
        yields = measure in YIELDING_COLUMNS and measure in theirs
        names[column] = OUR_PREFIX + column if yields else column
        if yields and column == measure:
            warn(f"you have a column {column!r} too, so ours is written as {names[column]!r}")
    return Additions(names, rename_clashing_columns(theirs, list(names.values())), rows)

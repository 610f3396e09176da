"""Finds the texts in a table that has one word, or one interest area, on each row.

An *item* is one text. Its rows may lie anywhere in the table, and may be repeated for each participant. A
*slot* is one place in an item's text, which all the participants' rows for that word share.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from rllib_parse.data.sheet_headers import SENTENCE_COLUMN_NAMES, Sheet
from rllib_parse.data.sheets import matching_column
from rllib_parse.data.tokens import straightened
from rllib_parse.utils.errors import InputError, warn

NONE = "none"  # In place of a column's name, it says that the table has no such column.
# The columns that are looked for if none is named, as EyeLink and public corpora name them.
WORD_NAMES = ("word", "ia_label", "ia", "token", "text")
POSITION_NAMES = ("ia_id", "zone", "position", "word_position", "word_number", "word_index", "ianum")
PARTICIPANT_NAMES = (
    *("recording_session_label", "participant", "participant_id", "subject", "subject_id"),
    *("subj", "subj_nr", "subid", "workerid"),
)
YES, NO = ("1", "1.0", "true", "yes"), ("", "0", "0.0", "false", "no", "na")

Key = tuple[str, ...]  # A row's cells in some columns.
Slots = list[list[int]]  # The indices of each slot's rows, in the order of the text.


class Source(NamedTuple):
    """A user's table, and how messages refer to it."""

    sheet: Sheet
    name: str
    unit: str = "line"  # What `sheet.lines` count.

    def place(self, row: int) -> str:
        """Returns where the row with this index is, such as `line 12`."""
        return f"{self.unit} {self.sheet.lines[row]}"

    def key(self, row: int, columns: Sequence[str]) -> Key:
        """Returns a row's cells in those columns, with one spelling for each letter and quote."""
        cells = (self.sheet.rows[row][column] for column in columns)
        return tuple(cell if cell.isascii() else straightened(cell) for cell in cells)

    def describe(self, row: int, columns: Sequence[str]) -> str:
        """Returns a row's cells with their columns' names, such as `story '3', page '1'`."""
        return ", ".join(f"{column} {self.sheet.rows[row][column][:40]!r}" for column in columns)

    def column(self, name: str, flag: str) -> str:
        """Returns the table's spelling of a column that `flag` names. Raises InputError if it is missing."""
        column = matching_column(self.sheet.rows[0], [name])
        if not column:
            present = ", ".join(repr(column[:40]) for column in list(self.sheet.rows[0])[:40])
            raise InputError(f"{self.name}: there is no column {name!r} for {flag}; found {present}")
        return column

    def flag(self, row: int, column: str) -> bool:
        """Returns a cell as yes or no. An empty one is no."""
        cell = self.sheet.rows[row][column]
        if cell.lower() not in (*YES, *NO):
            raise InputError(f"{self.name}, {self.place(row)}: {column} is {cell[:40]!r}, and not 1 or 0")
        return cell.lower() in YES


class Layout(NamedTuple):
    """The columns that say how a table's rows make texts, as the user named them."""

    item: Sequence[str] = ()
    position: Sequence[str] = ()
    participant: Sequence[str] = ()
    sentence_id: str | None = None


class Item(NamedTuple):
    """One text of a table."""

    name: str  # For messages.
    slots: Slots
    texts: list[str]  # Each slot's.
    sentence_starts: list[int] | None  # The slots that begin sentences, if the user has said.
    is_finished: bool = True


def text_columns(source: Source, columns: Sequence[str], has_items: bool) -> Source:
    """Returns the source with its columns of text chosen: `columns`, or else the one with a usual name."""
    usual_names = WORD_NAMES if has_items else SENTENCE_COLUMN_NAMES
    names = columns or [matching_column(source.sheet.rows[0], usual_names) or usual_names[0]]
    chosen = list(dict.fromkeys(source.column(name, "--column") for name in names))
    return source._replace(sheet=source.sheet._replace(chosen=chosen))


def find_items(source: Source, layout: Layout) -> list[Item]:
    """Groups the rows of the source's chosen column into items.

    A column of positions orders an item's rows and matches those of different participants. Without one,
    each participant's rows are taken in the table's order. Raises InputError if rows that should hold the
    same word do not.
    """
    [word] = source.sheet.chosen
    item = [source.column(name, "--item") for name in layout.item]
    sentence = [source.column(layout.sentence_id, "--sentence-id")] if layout.sentence_id else []
    participant = _named_columns(source, layout.participant, "--participant", PARTICIPANT_NAMES)
    position = _named_columns(source, layout.position, "--position", POSITION_NAMES)
    _check_filled(source, item + sentence)
    rows_by_item = _grouped(source, range(len(source.sheet.rows)), item)

    contents = [word, *sentence]  # What all the rows of a slot must share.
    if position and not layout.position and not _orders_words(source, position, item + participant, contents):
        position = []
    if position:
        slots_by_item = _slots_by_position(source, rows_by_item, position, item)
    else:
        if not participant and not layout.participant:
            participant = _repeating_column(source, max(rows_by_item, key=len), contents)
        slots_by_item = [_slots_by_order(source, rows, participant) for rows in rows_by_item]

    items = []
    for slots in slots_by_item:
        name = source.describe(slots[0][0], item)
        _check_agreement(source, name, slots, contents, position, participant)
        texts = [source.sheet.rows[first][word] for first, *_ in slots]
        starts = _sentence_starts(source, slots, sentence) if sentence else None
        items.append(Item(name, slots, texts, starts))
    if not (position or participant or layout.participant):
        _warn_of_repeats(source, items)
    _check_words(source, word)
    return items


def _named_columns(source: Source, names: Sequence[str], flag: str, usual_names: Sequence[str]) -> list[str]:
    """Returns the columns that the user named, or else the one with a usual name, if there is one."""
    if names:
        return [source.column(name, flag) for name in names if name != NONE]
    usual = matching_column(source.sheet.rows[0], usual_names)
    return [usual] if usual else []


def _grouped(source: Source, rows: Iterable[int], columns: Sequence[str]) -> list[list[int]]:
    """Groups rows by their cells in the columns. The groups and their rows keep their order."""
    groups = defaultdict(list)
    for row in rows:
        groups[source.key(row, columns)].append(row)
    return list(groups.values())


def _check_filled(source: Source, columns: Sequence[str]) -> None:
    for row, cells in enumerate(source.sheet.rows):
        for column in columns:
            if not cells[column]:
                raise InputError(f"{source.name}, {source.place(row)}: {column} is empty. Every row needs it")


def _number(cell: str) -> float | None:
    try:
        return number if math.isfinite(number := float(cell)) else None
    except ValueError:
        return None


def _orders_words(source: Source, position: list[str], trial: list[str], contents: list[str]) -> bool:
    """Returns whether a column that only its name suggests is one of positions in the items.

    It is not if it holds no numbers, or if it restarts within a trial, as on each page or in each sentence.
    """
    rows = range(len(source.sheet.rows))
    if 2 * sum(_number(*source.key(row, position)) is None for row in rows) > len(rows):
        return False
    shared = [group for group in _grouped(source, rows, trial + position) if len(group) > 1]
    if 2 * sum(len(_grouped(source, group, contents)) > 1 for group in shared) <= len(shared):
        return True
    warn(
        f"{source.name}: different words of an item have the same {position[0]}, so the rows are taken in "
        "the order that they have. To sort them, give --position for each column that orders them"
    )
    return False


def _slots_by_position(
    source: Source, rows_by_item: list[list[int]], position: list[str], item: list[str]
) -> list[Slots]:
    """Gives each item a slot for each of its positions, in their numerical order."""
    numbers: list[tuple[float, ...]] = []
    for row in range(len(source.sheet.rows)):
        values = [number for cell in source.key(row, position) if (number := _number(cell)) is not None]
        if len(values) < len(position):
            raise InputError(
                f"{source.name}, {source.place(row)}: a position must be a number, and this row has "
                f"{source.describe(row, position)}"
            )
        numbers.append(tuple(values))
    slots_by_item = [
        [list(slot) for _, slot in groupby(sorted(rows, key=numbers.__getitem__), numbers.__getitem__)]
        for rows in rows_by_item
    ]
    if len(position) == 1:
        counts = {
            source.describe(slots[0][0], item): [numbers[first][0] for first, *_ in slots]
            for slots in slots_by_item
        }
        _warn_of_gaps(source, position[0], counts)
    return slots_by_item


def _warn_of_gaps(source: Source, column: str, positions_by_item: dict[str, list[float]]) -> None:
    """Warns if positions that count words skip one. They may start at 0 or 1, or go on from another item."""
    steps = Counter(b - a for positions in positions_by_item.values() for a, b in pairwise(positions))
    if 2 * steps[1] < steps.total():  # They are times, say.
        return
    ends = {positions[-1] for positions in positions_by_item.values()}
    gaps = []
    for name, positions in positions_by_item.items():
        if positions[0] > 1 and positions[0] - 1 not in ends:
            gaps.append((name, positions[0] - 1))
        gaps += [(name, before + 1) for before, after in pairwise(positions) if after - before > 1]
    if gaps:
        name, missing = gaps[0]
        warn(
            f"{source.name}: no row of {name} has {column} {missing:g}, so its text is read without that "
            f"word. Gaps in all: {len(gaps):,}. Read the table before you drop any rows"
        )


def _repeating_column(source: Source, rows: list[int], contents: list[str]) -> list[str]:
    """Returns the column that divides an item's rows into the most copies of nearly one text, if any does."""

    def copies(column: str) -> int:
        groups = _grouped(source, rows, [column])
        longest, *others = (
            Counter(pairwise(source.key(row, contents) for row in group))
            for group in sorted(groups, key=len, reverse=True)
        )
        pair_count = sum(pairs.total() for pairs in others)
        shared_count = sum((pairs & longest).total() for pairs in others)
        is_repeated = 2 * shared_count >= pair_count >= 2 * len(others) > 0
        return len(groups) if is_repeated else 0

    # A text's sentences may be much alike, too.
    candidates = [
        name for name in source.sheet.rows[0] if name not in contents and "sent" not in name.lower()
    ]
    column = max(candidates, key=copies, default=None)
    if not column or not copies(column):
        return []
    warn(
        f"{source.name}: an item's text is repeated for each {column}, which is taken as --participant. "
        "If the text itself repeats, give --participant none"
    )
    return [column]


def _slots_by_order(source: Source, rows: list[int], participant: list[str]) -> Slots:
    """Puts the first row of each participant in the first slot, and so on."""
    copies = _grouped(source, rows, participant)
    slots: Slots = [[] for _ in range(max(map(len, copies)))]
    for copy in copies:
        for slot, row in zip(slots, copy, strict=False):
            slot.append(row)
    return slots


def _check_agreement(
    source: Source, name: str, slots: Slots, contents: list[str], position: list[str], participant: list[str]
) -> None:
    """Raises InputError at the first slot whose rows differ in their word or their sentence."""
    for number, (first, *others) in enumerate(slots, 1):
        expected = source.key(first, contents)
        rival = next((row for row in others if source.key(row, contents) != expected), None)
        if rival is None:
            continue
        versions = " but ".join(
            f"{source.place(row)} has {source.describe(row, participant + contents)}"
            for row in (first, rival)
        )
        where = source.describe(first, position) if position else f"word {number}"
        advice = "" if position else " If a participant's rows are missing or out of order, give --position."
        raise InputError(
            f"{source.name}: the rows of {name} disagree at {where}: {versions}. If the item has several "
            f"versions, give --item again with the column that tells them apart.{advice}"
        )


def _sentence_starts(source: Source, slots: Slots, sentence: list[str]) -> list[int]:
    """Returns the slots at which the sentence's id changes. Raises InputError if an id comes back."""
    starts: dict[Key, int] = {}
    previous = None
    for number, (row, *_) in enumerate(slots):
        sentence_id = source.key(row, sentence)
        if sentence_id != previous and starts.setdefault(sentence_id, number) != number:
            raise InputError(
                f"{source.name}, {source.place(row)}: {source.describe(row, sentence)} comes back after "
                "another sentence. --sentence-id needs a different value for each sentence of an item"
            )
        previous = sentence_id
    return list(starts.values())


def _warn_of_repeats(source: Source, items: list[Item]) -> None:
    """Warns if an item is nothing but copies of a text, which no column tells apart."""
    for item in items:
        text = "".join(f"{word}\n" for word in item.texts)
        if len(set(item.texts)) > 1 and text in (text + text)[1:-1]:
            warn(
                f"{source.name}: the rows of {item.name} say the same thing several times, and are read as "
                "one long text. If each time is another participant's, give --participant or --position"
            )
            return


def _check_words(source: Source, word: str) -> None:
    """Warns of empty cells in the column of words, and raises InputError if it has no others."""
    empty = [row for row, cells in enumerate(source.sheet.rows) if not cells[word]]
    if len(empty) == len(source.sheet.rows):
        raise InputError(f"{source.name}: {word} is empty in every row. Name the words' column with --column")
    if empty:
        warn(
            f"{source.name}, {source.place(empty[0])}: {word} is empty, so the text is read without that "
            f"row. Empty cells in all: {len(empty):,}"
        )

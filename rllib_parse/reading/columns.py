"""The columns of `read`'s table: their groups and order, their values for several words, and spillover."""

from collections.abc import Sequence
from difflib import get_close_matches
from statistics import mean
from typing import NamedTuple

from rllib_parse.reading.lexical import LEXICAL_COLUMNS
from rllib_parse.reading.locality import LOCALITY_COSTS
from rllib_parse.reading.readers.protocol import Reader
from rllib_parse.reading.rows import FLAGS, LM_SURPRISAL, UNCORRECTED, Row
from rllib_parse.reading.structure import FINAL_TAG, NODE_COUNTS
from rllib_parse.utils.errors import InputError

ENDS_SENTENCE, LANGUAGE_MODEL = "ends_sentence", "language_model"
BASELINE = (*LEXICAL_COLUMNS, ENDS_SENTENCE)
NODE_COLUMNS = (FINAL_TAG, *NODE_COUNTS)
WHOLE_SENTENCE = (*LOCALITY_COSTS, *NODE_COLUMNS)  # These come from the finished tree.
# The measures that most users want, in the table's order. A reader has only some of them.
MAIN_MEASURES = (
    *BASELINE,
    *(LM_SURPRISAL, UNCORRECTED, "surprisal", "syntactic_surprisal", "belief_update", "entropy_reduction"),
    *("embedding_depth", *LOCALITY_COSTS, "steps"),
)
MAIN, DETAIL, ALL = "main", "detail", "all"  # The groups that --measures takes.
TEXT_COLUMNS = ("word", "tag", FINAL_TAG)
# These measure a state and not a cost, so several words together take the last one's value.
STATE_COLUMNS = (
    *("open_constituents", "embedding_depth", "storage_cost"),
    *("entropy", "prefix_probability", "log_prefix_probability"),
)
MAX_SPILLOVER = 10


class Selection(NamedTuple):
    """The measures that a table has, in order."""

    measures: list[str]
    spilling: list[str]  # Those that also get the values of earlier rows, if any are asked for.


def builds_trees(reader: Reader | None) -> bool:
    """Returns whether there is a reader, and it gives each sentence a tree."""
    return reader is not None and "steps" in reader.columns


def select_measures(names: Sequence[str], reader: Reader | None, has_language_model: bool) -> Selection:
    """Returns the measures that these names of columns and groups ask for.

    A name may also be several, separated by commas. Raises `InputError` for one that the reader cannot give.
    """
    usual = [*BASELINE, *(reader.columns if reader else ())]
    on_request: list[str] = []
    if has_language_model:
        usual.append(LM_SURPRISAL)
        on_request.append(UNCORRECTED)
    if reader and reader.has_beam:
        usual += ["tag", *LOCALITY_COSTS]
    if builds_trees(reader):
        on_request += WHOLE_SENTENCE
    groups = {
        MAIN: [name for name in usual if name in MAIN_MEASURES],
        DETAIL: [name for name in usual if name not in MAIN_MEASURES],
        ALL: usual + on_request,
    }
    available = list(dict.fromkeys([*(name for name in MAIN_MEASURES if name in groups[ALL]), *groups[ALL]]))

    chosen: set[str] = set()
    spilling: set[str] = set()
    for name in ",".join(names).replace(",", " ").split():
        if name not in groups and name not in available:
            raise _unknown_measure_error(name, [*groups, *available])
        chosen.update(groups.get(name, [name]))
        if name != DETAIL:
            spilling.update(groups.get(name, [name]))
    return Selection(
        [name for name in available if name in chosen],
        [name for name in available if name in spilling and name not in TEXT_COLUMNS],
    )


def _unknown_measure_error(name: str, choices: list[str]) -> InputError:
    if name in (LM_SURPRISAL, UNCORRECTED):
        return InputError(f"{name} needs a --language-model")
    nearest = "".join(f" Did you mean {match}?" for match in get_close_matches(name, choices, 1, 0.8))
    return InputError(f"this reader has no measure {name!r}.{nearest} --measures takes {', '.join(choices)}")


def merged_row(word_rows: Sequence[Row]) -> Row:
    """Merges the rows of consecutive words. Costs are summed, and a cost that any word lacks stays empty."""
    if len(word_rows) == 1:
        return dict(word_rows[0])
    merged: Row = {}
    for column in word_rows[0]:
        values = [row[column] for row in word_rows]
        if column in ("position", "sentence_number"):
            merged[column] = values[0]
        elif column in TEXT_COLUMNS:
            merged[column] = " ".join(filter(None, values))
        elif column == "note":
            merged[column] = "; ".join(dict.fromkeys(filter(None, values)))
        elif column in STATE_COLUMNS:
            merged[column] = values[-1]
        elif column == "log_frequency":  # Punctuation has none.
            frequencies = [value for value in values if value is not None]
            merged[column] = round(mean(frequencies), 4) if frequencies else None
        elif None in values:
            merged[column] = None
        elif column in (*FLAGS, "has_punctuation", ENDS_SENTENCE, "reach"):
            merged[column] = max(values)
        else:
            merged[column] = round(sum(values), 4)
    return merged


def spillover_columns(measures: Sequence[str], spillover: int) -> dict[str, tuple[str, int]]:
    """Returns the name of each column of spillover, with its measure and how many rows back it looks."""
    return {f"{name}_lag{lag}": (name, lag) for name in measures for lag in range(1, spillover + 1)}


def add_spillover(rows: Sequence[Row], columns: dict[str, tuple[str, int]]) -> None:
    """Gives each of one item's rows the `spillover_columns`. Before the item's start, they are empty."""
    for index, row in enumerate(rows):
        for column, (measure, lag) in columns.items():
            row[column] = rows[index - lag][measure] if index >= lag else None

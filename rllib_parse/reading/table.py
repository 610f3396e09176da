"""`read`: turns a user's stimuli into a table of measures by word or by region."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from rllib_parse.data.regions import Shown, shown_texts
from rllib_parse.data.sheets import Sheet, rename_clashing_columns, stimulus_sheet
from rllib_parse.data.stimuli import Vocabulary, closed_vocabulary_words
from rllib_parse.data.texts import check_not_word_by_word
from rllib_parse.data.tokens import words_of
from rllib_parse.envs.agenda.options import GPT2, NO_MODEL
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.protocol import Reader, version_entry
from rllib_parse.reading.rows import (
    FLAGS,
    LM_SURPRISAL,
    ItemReading,
    Row,
    add_surprisal,
    read_items,
    reader_columns,
)
from rllib_parse.reading.structure import FINAL_TAG, add_node_counts, likeliest_analyses, tree_rows
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.outputs import is_same_file, output_file
from rllib_parse.utils.progress import tracked

SOURCE_COLUMN = "column"  # Says which of the user's columns a text is from, if several are read.
SURPRISAL_ONLY_COLUMNS = ("position", "word", LM_SURPRISAL, "note")
# A text is repeated on each of its rows, so one of more characters than this is cut to an excerpt.
MAX_REPEATED_LENGTH = 300
EXCERPT_LENGTH = 60
# These measure a state and not a cost, so a region takes its last word's value.
STATE_COLUMNS = ("open_constituents", "entropy", "prefix_probability", "log_prefix_probability")


def read(
    stimuli: StrPath | Iterable[str],
    *,
    run: StrPath | None = None,
    grammar: Grammar | StrPath | None = None,
    columns: str | Sequence[str] = (),
    language_model: str | None = None,
    only: Literal["surprisal"] | None = None,
    by: Literal["word", "region"] = "word",
    region_mark: str | None = None,
    single_words: bool = False,
    nodes: bool = False,
    trees: StrPath | None = None,
    trees_at: Literal["end", "word"] = "end",
    samples: int = 0,
    seed: int = 0,
    out: StrPath | None = None,
    encoding: str | None = None,
    **options: Any,
) -> list[Row]:
    """Reads stimuli incrementally, and returns measures of processing effort for each word or region.

    With neither `run` nor `grammar`, it uses the standard reader. docs/reading.md defines the columns.

    Args:
        stimuli: The texts, or a file of them: plain text, CSV, TSV, JSON Lines or `.xlsx`.
        run: The folder of a trained searcher or self-paced chart agent.
        grammar: A CFG or PCFG, its file, or a treebank from which to estimate a PCFG. With no `run`, the
            least-effort policy reads with it. A PCFG also gives prefix probability, surprisal and entropy.
        columns: The file's columns that hold the texts. By default, `sentence`, `stimulus` or `text`.
        language_model: The causal Hugging Face model that gives `lm_surprisal`, or "none". By default a
            searcher uses the model that it was trained with, and other readers use none.
        only: "surprisal" counts no steps. It gives a weighted `grammar`'s measures, or else only the
            surprisal of `language_model`, which is then GPT-2 by default.
        by: Whether a row is a "word" or a marked "region".
        region_mark: The sign that separates regions, "space" or "none". By default `|` or `/` is detected.
        single_words: Whether to accept stimuli with one word on each row.
        nodes: Whether to add `final_tag` and the top-down, bottom-up and left-corner node counts.
        trees: A file to which to write a second table, of each sentence's likeliest trees.
        trees_at: Whether `trees` has those at each sentence's "end", or a searcher's after every "word".
        samples: The number of stochastic readings to average. With 0, the reading is greedy.
        seed: The seed of the samples.
        out: A file to which to write the table too: `.xlsx`, TSV or CSV, by its name.
        encoding: The encoding of the files of stimuli and of the grammar.
        **options: Options of the reader's environment, such as `word_budget`.

    Returns:
        A dict for each word or region: the user's columns, and then the measures. A user's column that has
        the name of one of ours gets the prefix `own_`. A measure that has no value is None.

    Raises:
        InputError: If the stimuli, the grammar or the run cannot be used, the arguments conflict, or an
            output would overwrite an input.
    """
    if only not in (None, "surprisal") or by not in ("word", "region"):
        raise InputError("--only takes surprisal, and --by takes word or region")
    needs_reader = run or samples or (options and not grammar)
    has_no_surprisal = language_model == NO_MODEL and not grammar
    if only and (needs_reader or has_no_surprisal):
        raise InputError(
            "--only surprisal takes a --language-model or a weighted --grammar, and runs no reader"
        )
    list_inputs = partial(input_files, stimuli, run=run, grammar=grammar, language_model=language_model)
    table_file = output_file(out, list_inputs(), is_table=True) if out else None
    tree_file = output_file(trees, list_inputs(), is_table=True) if trees else None
    _check_tree_options(table_file, tree_file, trees_at)

    sheet = stimulus_sheet(stimuli, columns, encoding)
    if seed and not samples:
        warn("--seed has no effect without --samples")
    marked_texts = [row[name] for row in sheet.rows for name in sheet.chosen]
    if not single_words:
        check_not_word_by_word(marked_texts)

    reader = None
    if grammar or not only:
        reader = open_reader(run, grammar, encoding=encoding, counts_steps=not only, **options)
    vocabulary = reader.vocabulary if reader else None
    shown, has_regions = _split_regions(marked_texts, region_mark, vocabulary, by)
    texts = [item.text for item in shown]
    if table_file and by == "word":
        tables.check_size(table_file, sum(len(text.split()) for text in texts))
    if nodes or trees:
        _check_builds_trees(reader, trees_at)

    items = _measure(reader, texts, language_model, samples, seed)
    trees_by_item = _find_trees(reader, items, nodes, trees_at if trees else None)
    rows_by_item = [item.rows for item in items]
    if has_regions:
        rows_by_item = _apply_regions(rows_by_item, shown, vocabulary, by)

    default_columns = reader_columns(reader) if reader else SURPRISAL_ONLY_COLUMNS
    version = version_entry(reader)
    table = _join_to_stimuli(sheet, rows_by_item, default_columns, "the cell is empty", version)
    if table_file:
        tables.write_table(table_file, table)
    if tree_file:
        tree_table = _join_to_stimuli(sheet, trees_by_item, ("tree",), "it has no tree", version)
        tables.write_table(tree_file, tree_table)
    return table


def _check_tree_options(table_file: Path | None, tree_file: Path | None, trees_at: str) -> None:
    if table_file and is_same_file(table_file, tree_file):
        raise InputError("--trees and --out need a file each")
    if trees_at not in ("end", "word") or (trees_at == "word" and not tree_file):
        raise InputError("--trees-at takes end or word, and needs --trees")


def _check_builds_trees(reader: Reader | None, trees_at: str) -> None:
    if not reader or "steps" not in reader.columns:
        raise InputError("--nodes and --trees need a reader that builds trees, and here none is run")
    if trees_at == "word" and not reader.has_beam:
        raise InputError("only the searcher has its analyses at each word: leave out --trees-at")


def _split_regions(
    texts: list[str], region_mark: str | None, vocabulary: Vocabulary | None, by: str
) -> tuple[list[Shown], bool]:
    """Returns each text without its marks and with its regions, and whether any regions were marked."""
    if not region_mark:
        for sign in "|/":
            if sign in closed_vocabulary_words(vocabulary) and any(sign in text.split() for text in texts):
                raise InputError(
                    f"{sign!r} is a word of the grammar, and may also mark regions. Give --region-mark"
                )
    shown, mark = shown_texts(texts, region_mark, vocabulary)
    if by == "region" and not mark:
        raise InputError("--by region needs stimuli whose regions are marked with | or /")
    return shown, bool(mark)


def _measure(
    reader: Reader | None, texts: list[str], language_model: str | None, samples: int, seed: int
) -> list[ItemReading]:
    """Returns each text's rows. With no reader, their only measure is the language model's surprisal."""
    language_model = language_model or (reader.language_model if reader else None)
    if language_model == NO_MODEL:
        language_model = None
    if reader:
        items = read_items(reader, texts, samples, seed, language_model)
        _warn_of_another_language(reader, [item.rows for item in items])
        return items
    rows_by_item: list[list[Row]] = [
        [
            {"position": position, "word": word, LM_SURPRISAL: None, "note": ""}
            for position, word in enumerate(words_of(text), 1)
        ]
        for text in texts
    ]
    add_surprisal(rows_by_item, texts, language_model or GPT2)
    return [ItemReading(rows, []) for rows in rows_by_item]


def _warn_of_another_language(reader: Reader, rows_by_item: list[list[Row]]) -> None:
    """Warns if an open vocabulary lacks most of the words in any text of three words or more."""
    foreign = [
        rows for rows in rows_by_item if len(rows) > 2 and 2 * sum(row["unknown"] for row in rows) > len(rows)
    ]
    if foreign and reader.vocabulary.is_open:
        excerpt = " ".join(row["word"] for row in foreign[0])[:EXCERPT_LENGTH]
        warn(
            f"the reader lacks most of the words in {len(foreign):,} of the {len(rows_by_item):,} texts, "
            f"such as {excerpt!r}. It knows only one language. "
            "For another, give --only surprisal --language-model NAME, or --grammar"
        )


def _find_trees(
    reader: Reader | None, items: list[ItemReading], nodes: bool, trees_at: str | None
) -> list[list[Row]]:
    """Adds node counts to the items if `nodes` is set. Returns their rows of trees if `trees_at` is set."""
    trees_by_item = []
    if reader and (nodes or trees_at):
        for item in tracked(items, "Finding trees"):
            analyses = likeliest_analyses(reader, item, at_each_word=trees_at == "word")
            if trees_at:
                trees_by_item.append(list(tree_rows(item, analyses)))
            if nodes:
                add_node_counts(item, analyses)
    return trees_by_item


def _apply_regions(
    rows_by_item: list[list[Row]], shown: list[Shown], vocabulary: Vocabulary | None, by: str
) -> list[list[Row]]:
    """Puts its region's number first in each word's row. With `by="region"`, merges each region's rows."""
    known_words = vocabulary.word_numbers if vocabulary else ()
    numbered_by_item = []
    for word_rows, (_, regions) in zip(rows_by_item, shown, strict=True):
        numbers = [number for number, region in enumerate(regions, 1) for _ in words_of(region, known_words)]
        rows = [{"region": number} | row for number, row in zip(numbers, word_rows, strict=True)]
        if by == "region":
            rows = [_region_row(list(group)) for _, group in groupby(rows, lambda row: row["region"])]
        numbered_by_item.append(rows)
    return numbered_by_item


def _region_row(word_rows: list[Row]) -> Row:
    """Merges the rows of a region's words. Costs are summed, and a cost that any word lacks stays empty."""
    merged: Row = {}
    for column in word_rows[0]:
        values = [row[column] for row in word_rows]
        if column in ("region", "position", "sentence_number"):
            merged[column] = values[0]
        elif column in ("word", "tag", FINAL_TAG):
            merged[column] = " ".join(filter(None, values))
        elif column == "note":
            merged[column] = "; ".join(dict.fromkeys(filter(None, values)))
        elif column in STATE_COLUMNS:
            merged[column] = values[-1]
        elif None in values:
            merged[column] = None
        elif column in (*FLAGS, "reach"):
            merged[column] = max(values)
        else:
            merged[column] = round(sum(values), 4)
    return merged


def _join_to_stimuli(
    sheet: Sheet,
    rows_by_item: list[list[Row]],
    default_columns: tuple[str, ...],
    empty_note: str,
    version: dict[str, str],
) -> list[Row]:
    """Returns one table of all the items' rows, each between the user's columns and the reader's version.

    An item with no rows gets one empty row with `empty_note`. If no item has any, the table's columns are
    `default_columns`.
    """
    our_columns = next((tuple(rows[0]) for rows in rows_by_item if rows), default_columns)
    has_several_sources = len(sheet.chosen) > 1
    reserved = [*our_columns, "note", *version]
    if has_several_sources:
        reserved.append(SOURCE_COLUMN)
    output_names = rename_clashing_columns(list(sheet.rows[0]), reserved)

    table = []
    remaining_items = iter(rows_by_item)
    for stimulus, line in zip(sheet.rows, sheet.lines, strict=True):
        excerpts = {
            column: f"{stimulus[column][:EXCERPT_LENGTH]}… (line {line})"
            for column in sheet.chosen
            if len(stimulus[column]) > MAX_REPEATED_LENGTH
        }
        user_cells = {output_names[column]: value for column, value in (stimulus | excerpts).items()}
        for column in sheet.chosen:
            source = {SOURCE_COLUMN: column} if has_several_sources else {}
            rows = next(remaining_items) or [dict.fromkeys(our_columns) | {"note": empty_note}]
            table += [user_cells | source | row | version for row in rows]
    return table

"""`read`: turns a user's stimuli into a table of measures, and writes it."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from rllib_parse.data.items import Layout, Source, text_columns
from rllib_parse.data.sheet_headers import MissingColumnError
from rllib_parse.data.sheets import read_sheet, stimulus_sheet
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.measuring import EXCERPT_LENGTH, open_models
from rllib_parse.reading.rows import Row
from rllib_parse.reading.tabulating import Additions, Request, as_names, items_to_read, tabulate
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.outputs import is_same_file, output_file

# A text is repeated on each of its words' rows, so one of more characters than this is cut to an excerpt.
MAX_REPEATED_LENGTH = 300


def read(
    stimuli: StrPath | Iterable[str],
    *,
    run: StrPath | None = None,
    grammar: Grammar | StrPath | None = None,
    columns: str | Sequence[str] = (),
    item: str | Sequence[str] = (),
    position: str | Sequence[str] = (),
    participant: str | Sequence[str] = (),
    sentence_id: str | None = None,
    unfinished: bool | str = False,
    measures: str | Sequence[str] = (),
    spillover: int = 0,
    uncorrected: bool = False,
    language: str = "en",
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
    **options: object,
) -> list[Row]:
    """Reads stimuli incrementally, and returns measures of processing effort for each word or region.

    With neither `run` nor `grammar`, it uses the standard reader. docs/reading.md defines the columns.

    Args:
        stimuli: The texts, or a file of them: plain text, CSV, TSV, JSON Lines or `.xlsx`.
        run: The folder of a trained searcher or self-paced chart agent.
        grammar: A CFG or PCFG, its file, or a treebank from which to estimate a PCFG. With no `run`, the
            least-effort policy reads with it. A PCFG also gives prefix probability, surprisal and entropy.
        columns: The file's columns that hold the texts. By default, `sentence`, `stimulus` or `text`.
            With `item`, the one that holds the words. By default, `word` or `IA_LABEL`.
        item: The columns that say which text a row is from, if each row is a word or an interest area. The
            table then has exactly the file's rows.
        position: The numeric columns that order an item's rows, or "none". By default, one with a usual name,
            such as `IA_ID`, or else the file's order.
        participant: The columns that tell the copies of an item apart, or "none". By default they are found.
        sentence_id: The column whose value changes at each new sentence. By default, punctuation decides.
        unfinished: Whether the texts stop within a sentence, whose end is then not scored. It may also be
            the name of a column that says so for each text, with 1 or 0.
        measures: Names of measures, and of the groups "main", "detail" and "all". By default "main" with
            `item`, and otherwise "main" and "detail".
        spillover: The number of earlier rows whose measures each row also gets, as `length_lag1` and so on.
        uncorrected: Whether to add `lm_surprisal_uncorrected`, which has no leading-space correction.
        language: The code of the language whose word frequencies give `log_frequency`.
        language_model: The causal Hugging Face model that gives `lm_surprisal`, or "none". By default a
            searcher uses the model that it was trained with, and other readers use none.
        only: "surprisal" counts no steps. It gives a weighted `grammar`'s measures, or else only the
            surprisal of `language_model`, which is then GPT-2 by default.
        by: Whether a row is a "word" or a marked "region".
        region_mark: The sign that separates regions, "space" or "none". By default `|` or `/` is detected.
        single_words: Whether to accept texts of one word each.
        nodes: Whether to add the columns of the finished tree, such as `final_tag` and the node counts.
        trees: A file to which to write a second table, of each sentence's likeliest trees.
        trees_at: Whether `trees` has those at each sentence's "end", or a searcher's after every "word".
        samples: The number of stochastic readings to average. With 0, the reading is greedy.
        seed: The seed of the samples.
        out: A file to which to write the table too: `.xlsx`, TSV or CSV, by its name.
        encoding: The encoding of the files of stimuli and of the grammar.
        **options: Options of the reader's environment, such as `word_budget`.

    Returns:
        A dict for each word, region or row of the file: the user's columns, and then the measures. A measure
        that has no value is None. `TextReader` takes and returns DataFrames instead.

    Raises:
        InputError: If the stimuli, the grammar or the run cannot be used, the arguments conflict, or an
            output would overwrite an input.
    """
    list_inputs = partial(input_files, stimuli, run=run, grammar=grammar, language_model=language_model)
    table_file = output_file(out, list_inputs(), is_table=True) if out else None
    tree_file = output_file(trees, list_inputs(), is_table=True) if trees else None
    _check_tree_options(table_file, tree_file, trees_at)

    request = Request(
        layout=Layout(as_names(item), as_names(position), as_names(participant), sentence_id),
        unfinished=unfinished,
        by=by,
        region_mark=region_mark,
        single_words=single_words,
        measures=as_names(measures),
        spillover=spillover,
        uncorrected=uncorrected,
        nodes=nodes,
        samples=samples,
        seed=seed,
        trees_at=trees_at if trees else None,
    )
    source = _open_source(stimuli, as_names(columns), request.layout.item, encoding)
    items = items_to_read(source, request)
    if table_file and item:
        tables.check_size(table_file, len(source.sheet.rows))
    elif table_file and by == "word":
        tables.check_size(table_file, sum(len(entry.texts[0].split()) for entry in items))
    models = open_models(
        run,
        grammar,
        language_model=language_model,
        only=only,
        language=language,
        encoding=encoding,
        options=options,
    )

    additions, tree_additions = tabulate(models, source, items, request)
    table = _joined(source, additions, shortens_texts=not item)
    if table_file:
        tables.write_table(table_file, table)
    if tree_file and tree_additions:
        tables.write_table(tree_file, _joined(source, tree_additions, shortens_texts=not item))
    return table


def _check_tree_options(table_file: Path | None, tree_file: Path | None, trees_at: str) -> None:
    if table_file and is_same_file(table_file, tree_file):
        raise InputError("--trees and --out need a file each")
    if trees_at not in ("end", "word") or (trees_at == "word" and not tree_file):
        raise InputError("--trees-at takes end or word, and needs --trees")


def _open_source(
    stimuli: StrPath | Iterable[str], columns: Sequence[str], item: Sequence[str], encoding: str | None
) -> Source:
    """Reads the user's file or list, and chooses its columns of text."""
    if not isinstance(stimuli, str | os.PathLike):
        if item or hasattr(stimuli, "columns"):
            raise InputError(
                f"`read` takes a file or, without `item`, a list of texts, and found a value of type "
                f"{type(stimuli).__name__}. A TextReader takes a DataFrame"
            )
        return Source(stimulus_sheet(stimuli), "the list", "text")
    if not item:
        return Source(read_sheet(stimuli, columns, encoding), str(stimuli))
    try:
        sheet = read_sheet(stimuli, [*columns, *item], encoding)
    except MissingColumnError:
        if not columns:
            raise
        sheet = read_sheet(stimuli, columns, encoding)  # So that a later error can name what is missing.
    return text_columns(Source(sheet, str(stimuli)), columns, has_items=True)


def _joined(source: Source, additions: Additions, shortens_texts: bool) -> list[Row]:
    """Returns the table: in each row, the user's cells and then ours."""
    sheet = source.sheet
    table = []
    for index, our_cells in additions.rows:
        row: Row = {name: sheet.rows[index][column] for column, name in additions.user_columns.items()}
        for column in sheet.chosen if shortens_texts else ():
            text = sheet.rows[index][column]
            if len(text) > MAX_REPEATED_LENGTH:
                row[additions.user_columns[column]] = f"{text[:EXCERPT_LENGTH]}… (line {sheet.lines[index]})"
        table.append(row | {name: our_cells.get(column) for column, name in additions.columns.items()})
    return table

"""Regresses reading times on a reader's measures: a user's own times, or those of the UCL corpus."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from rllib_parse.data.downloads import fetch_corpus
from rllib_parse.data.items import Layout, Source, text_columns
from rllib_parse.data.regions import unmarked
from rllib_parse.data.sheet_headers import Sheet
from rllib_parse.data.sheets import numeric_column, read_sheet, stimulus_sheet
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.columns import ALL
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.readers.protocol import Reader
from rllib_parse.reading.rows import Row
from rllib_parse.reading.studies.measure_tests import (
    PLANNED,
    Times,
    assign_folds,
    baseline_model,
    fit_regressions,
    measure_words,
    study_models,
    timed_words,
)
from rllib_parse.reading.tabulating import Request, as_names, items_to_read, tabulate
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, json_text
from rllib_parse.utils.outputs import output_files, write_output
from rllib_parse.utils.types import Results

UCL_PLANNED_TIMES = "rtfirstpass"  # In lower case. On the corpus's other times, every test is exploratory.
EYELINK_GAP = "."  # What EyeLink's reports have for a word that was not fixated.


class TimedCorpus(NamedTuple):
    """The words of a corpus, each with its measures, its time and its fold."""

    reader: Reader
    words: list[Row]
    language_model: str | None  # The baseline's.


def reading_times(
    run: StrPath | None = None,
    *,
    times: StrPath,
    stimuli: StrPath | None = None,
    item: str | Sequence[str] = (),
    position: str | Sequence[str] = (),
    participant: str | Sequence[str] = (),
    sentence_id: str | None = None,
    column: str | None = None,
    measure: str = "rt",
    language_model: str | None = None,
    out: StrPath | None = None,
    encoding: str | None = None,
    region_mark: str | None = None,
) -> Results:
    """Tests whether each of a reader's measures predicts your own reading times, beyond the usual predictors.

    The baseline is a linear model of each word's mean time. It has position, and the length, frequency,
    punctuation and surprisal of the word and the two before it. Each measure is added for the same three
    words. The models are compared by ten-fold cross-validation, in which the versions of one `item` share a
    fold. Give either `stimuli` or `item`.

    Args:
        run: The folder of a trained reader. By default, the standard reader.
        times: A table with the `measure`. With `stimuli`, it also has a word's `position` from 1, and those
            columns of `stimuli` that tell its rows apart. A word's times are averaged, with no trimming.
        stimuli: A file of texts, as for `read`.
        item: If `times` has the words themselves, the columns that name their text, as for `read`. Texts
            that agree in the first of them share a fold.
        position: With `item`, the columns that order a text's rows, as for `read`.
        participant: With `item`, the columns for which a text is repeated, as for `read`.
        sentence_id: With `item`, the column that changes at each new sentence.
        column: The column that holds the texts or the words. By default, as for `read`.
        measure: The column of `times` that holds the reading times.
        language_model: The model whose surprisal is in the baseline, or "none". By default GPT-2, or none
            with a warning if that cannot be loaded.
        out: A folder to which to write `reading_times.json` and `reading_times_words.csv`.
        encoding: The encoding of `stimuli` and `times`.
        region_mark: The sign that separates regions, as in `read`. The marks are removed.

    Returns:
        `measures`, with each measure's `role`, its held-out gain in log-likelihood per word, and the sum of
        its slopes. Each `low` and `high` is a 95% interval. `planned_tests` has corrected intervals for the
        three planned measures, and says whether each `passes`. For the reader's steps, `fit` has the held-out
        R² of both models, and `slopes` the slope at each lag. `effort`, `surprisal` and `language_model` name
        the predictors. A searcher adds the fits of `belief_update` and `syntactic_surprisal`, and its
        `reader_version`.

    Raises:
        InputError: If `times` does not match the stimuli, too few words are usable, the run is not a reader,
            or an output would overwrite an input.
    """
    layout = Layout(as_names(item), as_names(position), as_names(participant), sentence_id)
    if bool(stimuli) == bool(layout.item):
        raise InputError(
            "the reading-times study needs either --stimuli, or --item if --times has the words themselves"
        )
    if stimuli and any(layout):
        raise InputError("--position, --participant and --sentence-id need --item")
    inputs = input_files(stimuli, times, run=run, language_model=language_model)
    files = study_files(out, "reading_times", inputs)
    if stimuli:
        sheet = stimulus_sheet(stimuli, as_names(column), encoding)
        text_column = sheet.chosen[0]
        texts = dict(enumerate(unmarked([row[text_column] for row in sheet.rows], region_mark), 1))
        mean_times = _read_mean_times(sheet.rows, texts, times, measure, encoding)
        fold_keys = {}
        for number, row in enumerate(sheet.rows, 1):
            cells = {_normalised(name): value for name, value in row.items()}
            fold_keys[number] = cells.get("item", row[text_column])
        corpus = _read_texts(run, texts, mean_times, fold_keys, language_model)
    else:
        source = Source(read_sheet(times, [measure], encoding), str(times))
        values = _time_column(source.sheet, source.sheet.chosen[0], times)
        source = text_columns(source, as_names(column), has_items=True)
        corpus = _read_word_table(
            run, source, values, _word_table_request(layout, region_mark), language_model
        )
    return _run_study(corpus, files, PLANNED)


def ucl(
    run: StrPath | None = None,
    *,
    measure: str = "self_paced_reading_time",
    language_model: str | None = None,
    out: StrPath | None = None,
) -> Results:
    """Runs the regression of `reading_times` on the UCL corpus (Frank et al. 2013), which it downloads.

    Args:
        run: The folder of a trained reader. By default, the standard reader.
        measure: The corpus's column to predict. It may be an eye-tracking measure, such as `RTfirstpass`.
        language_model: The model whose surprisal is in the baseline, as for `reading_times`.
        out: A folder to which to write `ucl.json` and `ucl_words.csv`.

    Returns:
        The same tables as `reading_times`. Only `RTfirstpass` has `planned_tests`.

    Raises:
        InputError: If the corpus has no such column, the run is not a reader, or an output would overwrite
            an input.
    """
    files = study_files(out, "ucl", input_files(run=run, language_model=language_model))
    path = fetch_corpus("ucl") / "all_measures.csv"
    sheet = read_sheet(path, ["sent_id", "context_length", measure, "sentence"])
    items, context_lengths, values = (
        numeric_column(sheet, name, path, allow_gaps=True) for name in sheet.chosen[:3]
    )
    texts, times = {}, {}
    for row, item, context_length, value in zip(sheet.rows, items, context_lengths, values, strict=True):
        texts[int(item)] = row["sentence"]
        times[int(item), int(context_length) + 1] = value
    texts = dict(sorted(texts.items()))
    corpus = _read_texts(run, texts, times, {item: str(item) for item in texts}, language_model)
    return _run_study(corpus, files, PLANNED if measure.lower() == UCL_PLANNED_TIMES else ())


def _normalised(text: str) -> str:
    """Normalises a column name or a key for matching. Statistics programs often write item 1 as 1.0."""
    return " ".join(text.lower().split()).removesuffix(".0")


def _time_column(sheet: Sheet, column: str, path: StrPath) -> list[float]:
    """Returns a column of times, with NaN for each gap."""
    rows = [{column: "" if row[column] == EYELINK_GAP else row[column]} for row in sheet.rows]
    return numeric_column(sheet._replace(rows=rows), column, path, allow_gaps=True)


def _read_mean_times(
    stimuli: list[dict[str, str]], texts: Mapping[int, str], path: StrPath, measure: str, encoding: str | None
) -> Times:
    """Joins a table of times to the stimuli on their shared columns, and averages each word's times."""
    sheet = read_sheet(path, ["position", measure], encoding)
    other_columns = {_normalised(name): name for name in sheet.rows[0] if name not in sheet.chosen}
    # From a shared column's name in the stimuli to its name in the times.
    key_columns = {
        name: other_columns[_normalised(name)] for name in stimuli[0] if _normalised(name) in other_columns
    }
    item_by_key = {
        tuple(_normalised(row[name]) for name in key_columns): item for item, row in enumerate(stimuli, 1)
    }
    if len(item_by_key) < len(stimuli):
        names = ", ".join(key_columns) or "none"
        raise InputError(
            f"{path}: the columns that it shares with the stimuli ({names}) do not tell those apart"
        )
    positions = numeric_column(sheet, sheet.chosen[0], path)
    values = _time_column(sheet, sheet.chosen[1], path)
    times_by_word = defaultdict(list)
    for row, line, position, value in zip(sheet.rows, sheet.lines, positions, values, strict=True):
        key = tuple(_normalised(row[name]) for name in key_columns.values())
        if key not in item_by_key:
            raise InputError(
                f"{path}, line {line}: no stimulus has {dict(zip(key_columns, key, strict=True))}"
            )
        item = item_by_key[key]
        word_count = len(texts[item].split())
        if position not in range(1, word_count + 1):
            raise InputError(
                f"{path}, line {line}: position {position:g} is not one of its words, 1 to {word_count}"
            )
        if math.isfinite(value):
            times_by_word[item, int(position)].append(value)
    return {word: fmean(times) for word, times in times_by_word.items()}


def _read_texts(
    run: StrPath | None,
    texts: Mapping[int, str],
    times: Times,
    fold_keys: Mapping[int, str],
    language_model: str | None,
) -> TimedCorpus:
    """Measures a corpus of whole texts. Items with equal `fold_keys` share a fold."""
    reader = open_reader(run)
    model_name = baseline_model(language_model)
    words = measure_words(reader, texts, times, model_name)
    assign_folds(words, fold_keys)
    return TimedCorpus(reader, words, model_name)


def _word_table_request(layout: Layout, region_mark: str | None) -> Request:
    return Request(
        layout=layout,
        unfinished=False,
        by="word",
        region_mark=region_mark,
        single_words=False,
        measures=[ALL],
        spillover=0,
        uncorrected=False,
        nodes=False,
        samples=0,
        seed=0,
    )


def _read_word_table(
    run: StrPath | None, source: Source, values: Sequence[float], request: Request, language_model: str | None
) -> TimedCorpus:
    """Measures a corpus that has one word or interest area a row. `values` has each row's time."""
    items = items_to_read(source, request)
    reader = open_reader(run)
    model_name = baseline_model(language_model)
    additions, _ = tabulate(study_models(reader, model_name), source, items, request)
    cells_by_row = dict(additions.rows)
    columns = max(cells_by_row.values(), key=len)  # The row of an empty cell has only a note.
    fold_column = source.column(request.layout.item[0], "--item")

    words, fold_keys = [], {}
    for number, item in enumerate(items, 1):
        times = {}
        for zone, slot in enumerate(item.slots, 1):
            if slot_times := [values[row] for row in slot if math.isfinite(values[row])]:
                times[number, zone] = fmean(slot_times)
        rows = [
            dict.fromkeys(columns) | cells_by_row[row] | {"item_name": item.name} for row, *_ in item.slots
        ]
        words += timed_words(reader, number, rows, times)
        fold_keys[number] = source.key(item.slots[0][0], [fold_column])
    assign_folds(words, fold_keys)
    return TimedCorpus(reader, words, model_name)


def _run_study(corpus: TimedCorpus, files: Sequence[Path], planned: Sequence[str]) -> Results:
    """Runs the regressions and writes the files."""
    results = fit_regressions(corpus.reader, corpus.words, corpus.language_model, planned=planned)
    write_study(files, results, corpus.words)
    return results


def study_files(out: StrPath | None, name: str, inputs: Iterable[object]) -> list[Path]:
    """Checks and returns the paths of a study's summary and of its table of words."""
    return output_files(out, [f"{name}.json", f"{name}_words.csv"], inputs)


def write_study(files: Sequence[Path], results: Results, table: list[Row]) -> None:
    """Writes the summary and the table to the two `files`. A study with no output folder has no files."""
    if files:
        summary_file, table_file = files
        write_output(summary_file, json_text(results))
        tables.write_table(table_file, table)

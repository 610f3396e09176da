"""Regresses reading times on a reader's effort: a user's own times, or those of the UCL corpus."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import TypeAlias

import numpy as np

from rllib_parse.data.downloads import fetch_corpus
from rllib_parse.data.regions import unmarked
from rllib_parse.data.sheets import numeric_column, read_sheet, stimulus_sheet
from rllib_parse.envs.agenda.options import GPT2, NO_MODEL, SearcherTaskOptions
from rllib_parse.envs.agenda.trees import read_trees
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import STANDARD_CORPUS, open_reader
from rllib_parse.reading.protocol import Reader, version_entry
from rllib_parse.reading.rows import ItemReading, Row, load_language_model, read_items
from rllib_parse.reading.studies.regression import SPILLOVER_PREDICTORS, Trigrams, regress
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, json_text
from rllib_parse.utils.outputs import output_files, write_output
from rllib_parse.utils.types import Results

FOLDS = 10  # Items of a sentence or so are too short to hold out singly.

Times: TypeAlias = Mapping[tuple[int, int], float]  # By item, and by the word's position from 1.


def reading_times(
    run: StrPath | None = None,
    *,
    stimuli: StrPath,
    times: StrPath,
    column: str | None = None,
    measure: str = "rt",
    language_model: str | None = None,
    out: StrPath | None = None,
    encoding: str | None = None,
    region_mark: str | None = None,
) -> Results:
    """Tests whether a reader's effort predicts your own reading times, beyond the usual predictors.

    The baseline is a linear model of each word's mean time. It has position, and the length, frequency,
    punctuation and surprisal of the word and the two before it. Effort is added for the same three words.
    The models are compared by ten-fold cross-validation, in which the versions of one `item` share a fold.

    Args:
        run: The folder of a trained reader. By default, the standard reader.
        stimuli: A file of texts, as for `read`.
        times: A table with a word's `position` from 1, the `measure`, and those columns of `stimuli` that
            tell its rows apart. A word's times are averaged, with no trimming.
        column: The column of `stimuli` that holds the texts. By default, as for `read`.
        measure: The column of `times` that holds the reading times.
        language_model: The model whose surprisal joins a trigram model's in the baseline, or "none". By
            default GPT-2, or none with a warning if that cannot be loaded.
        out: A folder to which to write `reading_times.json` and `reading_times_words.csv`.
        encoding: The encoding of `stimuli` and `times`.
        region_mark: The sign that separates regions, as in `read`. The marks are removed.

    Returns:
        `fit`, with the held-out R² of both models and the gain in log-likelihood per word, and `slopes`, with
        effort's slope at each lag and their sum. Each `low` and `high` is a 95% interval. `effort`,
        `surprisal` and `language_model` name the predictors. A searcher adds the fits of `belief_update` and
        `syntactic_surprisal`, and its `reader_version`.

    Raises:
        InputError: If `times` does not match the stimuli, fewer than three folds have usable words, the run
            is not a reader, or an output would overwrite an input.
    """
    inputs = input_files(stimuli, times, run=run, language_model=language_model)
    files = study_files(out, "reading_times", inputs)
    sheet = stimulus_sheet(stimuli, [column] if column else (), encoding)
    text_column = sheet.chosen[0]
    texts = dict(enumerate(unmarked([row[text_column] for row in sheet.rows], region_mark), 1))
    mean_times = _read_mean_times(sheet.rows, texts, times, measure, encoding)
    fold_keys = {}
    for number, row in enumerate(sheet.rows, 1):
        cells = {_normalised(name): value for name, value in row.items()}
        fold_keys[number] = cells.get("item", row[text_column])
    return _run_study(run, texts, mean_times, fold_keys, language_model, files)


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
        The same tables as `reading_times`.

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
    return _run_study(run, texts, times, {item: item for item in texts}, language_model, files)


def _normalised(text: str) -> str:
    """Normalises a column name or a key for matching. Statistics programs often write item 1 as 1.0."""
    return " ".join(text.lower().split()).removesuffix(".0")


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
    values = numeric_column(sheet, sheet.chosen[1], path, allow_gaps=True)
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


def _run_study(
    run: StrPath | None,
    texts: Mapping[int, str],
    times: Times,
    fold_keys: Mapping[int, Hashable],
    language_model: str | None,
    files: list[Path],
) -> Results:
    """Runs the regressions and writes the files. Items with equal `fold_keys` share a fold."""
    reader = open_reader(run)
    words, model_name = measure_words(reader, texts, times, language_model)
    folds = {key: number % FOLDS for number, key in enumerate(dict.fromkeys(fold_keys.values()))}
    for word in words:
        word["group"] = folds[fold_keys[word["item"]]]
    results = fit_regressions(reader, words, model_name)
    write_study(files, results, words)
    return results


def measure_words(
    reader: Reader, texts: Mapping[int, str], times: Times, language_model: str | None
) -> tuple[list[Row], str | None]:
    """Returns each word's measures, time and baseline predictors, and the baseline language model's name."""
    # An export has no trees in which to count words, so it borrows the standard reader's.
    examples = (
        reader.task.examples or read_trees(SearcherTaskOptions.checked({"corpus": STANDARD_CORPUS})).examples
    )
    model_name = _baseline_model_name(language_model)
    trigrams = Trigrams([example.words for example in examples if example.split == "train"])
    readings = read_items(reader, list(texts.values()), language_model=model_name or reader.language_model)
    words = []
    for item, reading in zip(texts, readings, strict=True):
        _add_predictors(reading, item, times, trigrams)
        words += [row | version_entry(reader) for row in reading.rows]
    return words, model_name


def _add_predictors(reading: ItemReading, item: int, times: Times, trigrams: Trigrams) -> None:
    """Adds the time and the baseline predictors to an item's rows.

    A word of several tokens has the sum of their trigram surprisals, and the frequency of the rarest.
    """
    for zone, row in enumerate(reading.rows, 1):
        row |= {
            "item": item,
            "zone": zone,
            "time": times.get((item, zone), np.nan),
            "length": len(row["word"]),
            "has_punctuation": int(not row["word"].isalnum()),
            "log_frequency": 0.0,
            "surprisal": 0.0,
            "sentence_position": np.nan,
            "ends_sentence": 0,
            "log_steps": None if row["steps"] is None else math.log1p(row["steps"]),
        }
    for (tokens, owners), _ in reading.sentences:
        for token, word, bits in zip(tokens, owners, trigrams.surprisals(tokens), strict=True):
            row = reading.rows[word]
            row["surprisal"] += bits
            row["log_frequency"] = min(row["log_frequency"], trigrams.log_frequency(token))
            row["sentence_position"] = word - owners[0]
            row["ends_sentence"] = int(word == owners[-1])


def _baseline_model_name(requested: str | None) -> str | None:
    """Loads the baseline's language model, and returns its name. The default is GPT-2, if available."""
    if requested:
        return None if requested.lower() == NO_MODEL else load_language_model(requested).name
    try:
        return load_language_model(GPT2).name
    except InputError as error:
        warn(f"the baseline has no language model's surprisal, and is easy to beat: {error}")
        return None


def effort_column(reader: Reader) -> str:
    """Returns the column that stands for a reader's effort: the logarithm of its steps, if heavy-tailed."""
    return "log_steps" if reader.has_heavy_tail else "steps"


def fit_regressions(reader: Reader, words: list[Row], language_model: str | None) -> Results:
    """Tests the reader's effort against the baseline, and then each of its beam's measures."""
    spillover = list(SPILLOVER_PREDICTORS)
    if language_model:
        spillover.append("lm_surprisal")
    effort = effort_column(reader)
    results: Results = {"surprisal": "trigram", "language_model": language_model, "effort": effort}
    results |= regress(words, effort, spillover)
    if reader.has_beam:
        for measure in ("belief_update", "syntactic_surprisal"):
            results[measure] = regress(words, measure, spillover)["fit"]
    return results | version_entry(reader)


def study_files(out: StrPath | None, name: str, inputs: Iterable[object]) -> list[Path]:
    """Checks and returns the paths of a study's summary and of its table of words."""
    return output_files(out, [f"{name}.json", f"{name}_words.csv"], inputs)


def write_study(files: Sequence[Path], results: Results, table: list[Row]) -> None:
    """Writes the summary and the table to the two `files`. A study with no output folder has no files."""
    if files:
        summary_file, table_file = files
        write_output(summary_file, json_text(results))
        tables.write_table(table_file, table)

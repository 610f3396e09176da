"""Tests each of a reader's measures against the baseline, on a corpus of words with their reading times."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

from rllib_parse.envs.agenda.options import GPT2, NO_MODEL
from rllib_parse.reading.lexical import ENGLISH
from rllib_parse.reading.locality import LOCALITY_COSTS
from rllib_parse.reading.measuring import Job, Models, Text, measure_texts
from rllib_parse.reading.readers.protocol import Reader, version_entry
from rllib_parse.reading.rows import LM_SURPRISAL, Row, load_language_model
from rllib_parse.reading.structure import NODE_COUNTS
from rllib_parse.reading.studies.regression import SPILLOVER_PREDICTORS, Regression, regress
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.types import Results

# These were fixed before the studies were run. docs/studies.md says how they were chosen.
PLANNED = ("open_constituents", "storage_cost", "embedding_depth")
PLANNED_CONFIDENCE = 1 - 0.05 / len(PLANNED)  # Bonferroni's correction.
STEP_COUNTS = ("steps", "predicts", "completes", "reopens", "off_path")
FOLDS = 10  # Items of a sentence or so are too short to hold out singly.

Times: TypeAlias = Mapping[tuple[int, int], float]  # By item, and by the word's position from 1.


def baseline_model(requested: str | None) -> str | None:
    """Loads the baseline's language model, and returns its name. The default is GPT-2, if available."""
    if requested:
        return None if requested.lower() == NO_MODEL else load_language_model(requested).name
    try:
        return load_language_model(GPT2).name
    except InputError as error:
        warn(f"the baseline has no language model's surprisal, and is easy to beat: {error}")
        return None


def study_models(reader: Reader, baseline: str | None) -> Models:
    """Returns what a study measures with. The baseline's language model replaces the reader's own."""
    return Models(reader, baseline or reader.language_model, ENGLISH)


def measure_words(
    reader: Reader, texts: Mapping[int, str], times: Times, language_model: str | None
) -> list[Row]:
    """Reads the texts, and returns a row for each word, with its measures, time and baseline predictors."""
    job = Job([*reader.columns, *LOCALITY_COSTS, *NODE_COUNTS, *SPILLOVER_PREDICTORS, LM_SURPRISAL])
    names = {Text(text): f"item {item}" for item, text in texts.items()}
    measured = measure_texts(study_models(reader, language_model), names, job)
    return [
        word
        for item, text in texts.items()
        for word in timed_words(reader, item, measured[Text(text)].rows, times)
    ]


def timed_words(reader: Reader, item: int, rows: Sequence[Row], times: Times) -> list[Row]:
    """Returns copies of an item's rows, with their times, their positions and the logarithms of steps."""
    words = []
    sentence_starts: dict[int | None, int] = {}
    for zone, row in enumerate(rows, 1):
        word = row | {
            "item": item,
            "zone": zone,
            "time": times.get((item, zone), math.nan),
            "sentence_position": zone - sentence_starts.setdefault(row.get("sentence_number"), zone),
        }
        for name in STEP_COUNTS if reader.has_heavy_tail else STEP_COUNTS[:1]:
            word[f"log_{name}"] = None if row.get(name) is None else math.log1p(row[name])
        words.append(word | version_entry(reader))
    return words


def assign_folds(words: Sequence[Row], fold_keys: Mapping[int, Hashable]) -> None:
    """Gives each word its fold, as `group`. Items with equal keys share a fold.

    One or two texts cannot be held out in turn, so they are cut into consecutive parts.
    """
    folds = {key: number % FOLDS for number, key in enumerate(dict.fromkeys(fold_keys.values()))}
    for index, word in enumerate(words):
        word["group"] = folds[fold_keys[word["item"]]] if len(folds) > 2 else index * FOLDS // len(words)


def predictor_column(reader: Reader, measure: str) -> str:
    """Returns the column that stands for a measure: its logarithm, if it is a heavy-tailed count of steps."""
    return f"log_{measure}" if reader.has_heavy_tail and measure in STEP_COUNTS else measure


def fit_regressions(
    reader: Reader,
    words: list[Row],
    language_model: str | None,
    *,
    planned: Sequence[str] = PLANNED,
    user_surprisal: str | None = None,
) -> Results:
    """Adds each of the reader's measures to the baseline in turn, and returns the study's results.

    Args:
        reader: The reader that measured the words.
        words: Rows as `timed_words` gives them.
        language_model: The name of the model whose surprisal is in the baseline, if any.
        planned: The measures that are planned tests on these times.
        user_surprisal: The user's name for the words' column `surprisal`, if that joins the baseline.
    """
    without_model = [*SPILLOVER_PREDICTORS, *(["surprisal"] if user_surprisal else [])]
    baseline = [*without_model, LM_SURPRISAL] if language_model else without_model
    effort = predictor_column(reader, "steps")
    fits = {effort: regress(words, effort, baseline)}
    for measure in (*reader.columns, *LOCALITY_COSTS, *NODE_COUNTS):
        column = predictor_column(reader, measure)
        varies = len({word.get(column) for word in words} - {None}) > 1
        if varies and column not in (effort, LM_SURPRISAL):
            try:
                fits[column] = regress(words, column, baseline)
            except InputError as error:  # As when few sentences have a tree.
                warn(f"{column} is not tested: {error}")

    rows = [_measure_row(name, "planned", fits[name]) for name in planned if name in fits]
    rows += [_measure_row(name, "exploratory", fit) for name, fit in fits.items() if name not in planned]
    if language_model:
        rows.append(_measure_row(LM_SURPRISAL, "reference", regress(words, LM_SURPRISAL, without_model)))
    results: Results = {"surprisal": user_surprisal, "language_model": language_model, "effort": effort}
    results |= {"fit": [fits[effort].summary()], "slopes": fits[effort].slopes}
    results |= {
        name: [fits[name].summary()] for name in ("belief_update", "syntactic_surprisal") if name in fits
    }
    results["measures"] = rows
    if planned_rows := [_planned_row(name, fits[name]) for name in planned if name in fits]:
        results["planned_tests"] = planned_rows
    return results | version_entry(reader)


def _measure_row(measure: str, role: str, fit: Regression) -> Results:
    gain, low, high = fit.gain()
    total = fit.slopes[-1]
    return {
        "measure": measure,
        "role": role,
        "words": fit.words,
        "log_likelihood_gain": gain,
        "low": low,
        "high": high,
        "slope": total["ms_per_step"],
        "slope_low": total["low"],
        "slope_high": total["high"],
    }


def _planned_row(measure: str, fit: Regression) -> Results:
    """A measure passes if it improves the fit by the corrected interval, and higher values slow reading."""
    gain, low, high = fit.gain(PLANNED_CONFIDENCE)
    return {
        "measure": measure,
        "log_likelihood_gain": gain,
        "corrected_low": low,
        "corrected_high": high,
        "passes": low > 0 and fit.slopes[-1]["ms_per_step"] > 0,
    }

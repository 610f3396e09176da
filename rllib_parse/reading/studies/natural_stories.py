"""Regresses the self-paced reading times of the Natural Stories corpus on a reader's measures."""

import numpy as np

from rllib_parse.data.downloads import fetch_corpus
from rllib_parse.data.sheets import numeric_column, read_sheet
from rllib_parse.evaluation.intervals import mean_interval
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.readers.protocol import Reader
from rllib_parse.reading.studies.garden_path import CONSTRUCTIONS, REGIONS, read_pairs
from rllib_parse.reading.studies.measure_tests import (
    baseline_model,
    fit_regressions,
    measure_words,
    predictor_column,
)
from rllib_parse.reading.studies.reading_times import study_files, write_study
from rllib_parse.reading.studies.regression import LAGS
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.types import Results

# The story and zone of "apron". Participants saw a blank screen next to this word, and one of the two times
# was discarded. The data do not show which.
WORD_BESIDE_BLANK_SCREEN = (3, 230)


def natural_stories(
    run: StrPath | None = None,
    *,
    out: StrPath | None = None,
    surprisal: StrPath | None = None,
    column: str = "surprisal",
    language_model: str | None = None,
    encoding: str | None = None,
) -> Results:
    """Runs the regression of `reading_times` on the Natural Stories corpus, which it downloads.

    Each story is held out in turn.

    Args:
        run: The folder of a trained reader. By default, the standard reader.
        out: A folder to which to write `natural_stories.json` and `natural_stories_words.csv`.
        surprisal: A table with `item`, `zone` and `column`, whose values join the baseline.
        column: The column of `surprisal` that holds the values.
        language_model: The model whose surprisal is in the baseline, as for `reading_times`.
        encoding: The encoding of `surprisal`.

    Returns:
        The same tables as `reading_times`. If the interval of the summed slopes excludes zero, it adds
        `milliseconds`: the garden-path effects that those slopes predict on the SAP benchmark.

    Raises:
        InputError: If `surprisal` lacks a column, the run is not a reader, or an output would overwrite an
            input.
    """
    inputs = input_files(surprisal, run=run, language_model=language_model)
    files = study_files(out, "natural_stories", inputs)
    user_surprisal = _values_by_word(surprisal, column, encoding) if surprisal else None
    reader = open_reader(run)
    folder = fetch_corpus("natural-stories")
    texts = _story_texts(folder / "all_stories.tok")
    times = mean_times(folder / "processed_wordinfo.tsv")
    model_name = baseline_model(language_model)
    words = measure_words(reader, texts, times, model_name)
    if user_surprisal:
        for word in words:
            word["surprisal"] = user_surprisal.get((word["item"], word["zone"]), np.nan)
    results = fit_regressions(reader, words, model_name, user_surprisal=column if surprisal else None)
    *by_lag, total = results["slopes"]
    if total["low"] > 0 or total["high"] < 0:
        results["milliseconds"] = _garden_path_times(reader, [row["ms_per_step"] for row in by_lag])
    write_study(files, results, words)
    return results


def mean_times(path: StrPath) -> dict[tuple[int, int], float]:
    """Returns each word's mean reading time, by story and zone.

    The corpus's table lists each time under the word before. So a story's first word has none, and the time
    under its last word is that of the screen after the story.
    """
    times = {(story, zone + 1): time for (story, zone), time in _values_by_word(path, "meanItemRT").items()}
    times.pop(WORD_BESIDE_BLANK_SCREEN, None)
    return times


def _story_texts(path: StrPath) -> dict[int, str]:
    """Returns each story's text, with exactly one word for each zone."""
    stories: dict[int, dict[int, str]] = {}
    for row in read_sheet(path, ["word", "zone", "item"]).rows:
        stories.setdefault(int(row["item"]), {})[int(row["zone"])] = "".join(row["word"].split())
    return {item: " ".join(story[zone] for zone in sorted(story)) for item, story in stories.items()}


def _values_by_word(path: StrPath, column: str, encoding: str | None = None) -> dict[tuple[int, int], float]:
    """Reads a column of numbers by story and zone. A gap in it becomes NaN."""
    sheet = read_sheet(path, ["item", "zone", column], encoding)
    items, zones, values = (
        numeric_column(sheet, name, path, allow_gaps=name == sheet.chosen[-1]) for name in sheet.chosen
    )
    return {(int(item), int(zone)): value for item, zone, value in zip(items, zones, values, strict=True)}


def _garden_path_times(reader: Reader, slopes: list[float]) -> list[Results]:
    """Converts the reader's garden-path effects to milliseconds, with effort's slope at each of `LAGS`.

    The intervals are over items, and take the slopes as known.
    """
    pairs = read_pairs(reader)
    effort = predictor_column(reader, "steps")
    rows = []
    for construction in CONSTRUCTIONS.values():
        effects = [pair.effects[effort] for pair in pairs if pair.construction == construction]
        for region in REGIONS:
            times = [
                sum(slope * by_offset[region - lag] for lag, slope in zip(LAGS, slopes, strict=True))
                for by_offset in effects
            ]
            mean, low, high = mean_interval(times)
            rows.append(
                {"construction": construction, "region": region, "ms": mean, "low": low, "high": high}
            )
    return rows

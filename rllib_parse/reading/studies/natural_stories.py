"""Reading times in the Natural Stories corpus."""

from typing import Any

import numpy as np

from rllib_parse.data.downloads import fetch_corpus
from rllib_parse.data.sheets import numbers_in, read_sheet
from rllib_parse.evaluation.intervals import mean_interval
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.protocol import Reader
from rllib_parse.reading.studies.garden_path import CONSTRUCTIONS, REGIONS, read_pairs
from rllib_parse.reading.studies.reading_times import fitted, measured_words, study_files, write_study
from rllib_parse.reading.studies.regression import LAGS
from rllib_parse.utils.files import StrPath

# Participants saw a blank screen next to this word, "apron", and one of the two times was discarded. The data
# do not show which.
BESIDE_THE_BLANK = (3, 230)


def natural_stories(
    run: StrPath | None = None,
    *,
    out: StrPath | None = None,
    surprisal: StrPath | None = None,
    column: str = "surprisal",
    language_model: str | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """The `fit` and the `slopes`, and if their sum is clear of zero, the garden paths in `milliseconds`.

    `surprisal` is a table with `item`, `zone` and `column`, in place of the trigram model's.
    """
    inputs = input_files(surprisal, run=run, language_model=language_model)
    targets = study_files(out, "natural_stories", inputs)
    own_surprisal = _by_place(surprisal, column, encoding) if surprisal else None
    reader, folder = open_reader(run), fetch_corpus("natural-stories")
    stories: dict[int, dict[int, str]] = {}
    for line in read_sheet(folder / "all_stories.tok", ["word", "zone", "item"]).rows:
        stories.setdefault(int(line["item"]), {})[int(line["zone"])] = "".join(line["word"].split())
    texts = {item: " ".join(story[zone] for zone in sorted(story)) for item, story in stories.items()}
    times = mean_times(folder / "processed_wordinfo.tsv")
    words, name = measured_words(reader, texts, times, language_model)
    for word in words if own_surprisal else ():
        word["surprisal"] = own_surprisal.get((word["item"], word["zone"]), np.nan)  # type: ignore[union-attr]
    results = fitted(reader, words, name)
    results["surprisal"] = column if surprisal else "trigram"
    *by_lag, total = results["slopes"]
    if total["low"] > 0 or total["high"] < 0:
        results["milliseconds"] = _garden_path_times(reader, [row["ms_per_step"] for row in by_lag])
    write_study(targets, results, words)
    return results


def mean_times(path: StrPath) -> dict[tuple[int, int], float]:
    """Each word's mean time, by story and zone.

    The corpus's table lists each time under the word before. So a story's first word has none, and the time
    under its last word is that of the screen after the story.
    """
    times = {(story, zone + 1): time for (story, zone), time in _by_place(path, "meanItemRT").items()}
    times.pop(BESIDE_THE_BLANK, None)
    return times


def _by_place(path: StrPath, column: str, encoding: str | None = None) -> dict[tuple[int, int], float]:
    sheet = read_sheet(path, ["item", "zone", column], encoding)
    items, zones, values = (
        numbers_in(sheet, name, path, allow_gaps=name == sheet.chosen[-1]) for name in sheet.chosen
    )
    return {(int(item), int(zone)): value for item, zone, value in zip(items, zones, values, strict=True)}


def _garden_path_times(reader: Reader, slopes: list[float]) -> list[dict[str, Any]]:
    """The intervals are over items, with the slopes taken as known."""
    pairs, rows = read_pairs(reader), []
    for name in CONSTRUCTIONS.values():
        for region in REGIONS:
            times = [
                sum(
                    slope * pair.effects["log_steps" if reader.has_heavy_tail else "steps"][region - lag]
                    for lag, slope in zip(LAGS, slopes, strict=True)
                )
                for pair in pairs
                if pair.construction == name
            ]
            interval = dict(zip(("ms", "low", "high"), mean_interval(times), strict=True))
            rows.append({"construction": name, "region": region, **interval})
    return rows

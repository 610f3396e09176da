"""Does effort predict reading times in the Natural Stories corpus, beyond the usual predictors?"""

from pathlib import Path
from typing import Any

import numpy as np

from rllib_parse.core import tables
from rllib_parse.core.errors import InputError
from rllib_parse.core.files import StrPath, json_text, output_folder, write_output
from rllib_parse.corpora.downloads import fetch_corpus
from rllib_parse.corpora.sheets import numbers_in, read_sheet
from rllib_parse.evaluation.intervals import mean_interval
from rllib_parse.families.chart.reader.effort import Reader, open_reader
from rllib_parse.families.chart.reader.table import read_items
from rllib_parse.families.chart.studies.garden_path import CONSTRUCTIONS, REGIONS, read_pairs
from rllib_parse.families.chart.studies.surprisal import Trigrams

LAGS = (0, 1, 2)
SPILLING = ("length", "log_frequency", "surprisal", "has_punctuation")
LOCAL = ("zone", "sentence_position", "ends_sentence")
Words = list[dict[str, Any]]


def natural_stories(
    run: StrPath | None = None,
    *,
    out: StrPath | None = None,
    surprisal: StrPath | None = None,
    column: str = "surprisal",
    encoding: str | None = None,
) -> dict[str, Any]:
    """The `fit` and the `slopes`, and if their sum is clear of zero, the garden paths in `milliseconds`.

    `surprisal` is a table with `item`, `zone` and `column`, in place of the trigram model's.
    """
    out = out and output_folder(out)
    own_surprisal = _by_place(surprisal, column, encoding) if surprisal else None
    reader = open_reader(run)
    words = _measured_words(reader)
    for word in words if own_surprisal else ():
        word["surprisal"] = own_surprisal.get((word["item"], word["zone"]), np.nan)  # type: ignore[union-attr]
    results = {"surprisal": column if surprisal else "trigram", **regress(words)}
    *by_lag, total = results["slopes"]
    if total["low"] > 0 or total["high"] < 0:
        results["milliseconds"] = _garden_path_times(reader, [row["ms_per_step"] for row in by_lag])
    if out:
        write_output(Path(out, "natural_stories.json"), json_text(results))
        write_output(Path(out, "natural_stories_words.csv"), tables.csv_text(words))
    return results


def _by_place(path: StrPath, column: str, encoding: str | None = None) -> dict[tuple[int, int], float]:
    sheet = read_sheet(path, ["item", "zone", column], encoding)
    items, zones, values = (
        numbers_in(sheet, name, path, allow_gaps=name == sheet.chosen[-1]) for name in sheet.chosen
    )
    return {(int(item), int(zone)): value for item, zone, value in zip(items, zones, values, strict=True)}


def _measured_words(reader: Reader) -> Words:
    train = [example.words for example in reader.env.task.examples if example.split == "train"]
    if not train:
        raise InputError("word frequencies come from the run's train split, and an export has none")
    folder, model = fetch_corpus("natural-stories"), Trigrams(train)
    times = _by_place(folder / "processed_wordinfo.tsv", "meanItemRT")
    stories: dict[int, dict[int, str]] = {}
    for line in read_sheet(folder / "all_stories.tok", ["word", "zone", "item"]).rows:
        stories.setdefault(int(line["item"]), {})[int(line["zone"])] = "".join(line["word"].split())
    texts = [" ".join(story[zone] for zone in sorted(story)) for story in stories.values()]
    words: Words = []
    for (item, story), (rows, sentences) in zip(stories.items(), read_items(reader, texts), strict=True):
        for zone, row in zip(sorted(story), rows, strict=True):
            row |= {
                "item": item,
                "zone": zone,
                "time": times.get((item, zone), np.nan),
                "length": len(row["word"]),
            }
            row |= {"has_punctuation": int(not row["word"].isalnum()), "log_frequency": 0.0, "surprisal": 0.0}
            row |= {"sentence_position": np.nan, "ends_sentence": 0}
        for (tokens, owners), _ in sentences:
            for token, owner, bits in zip(tokens, owners, model.surprisals(tokens), strict=True):
                row = rows[owner]
                row["surprisal"] += bits
                row["log_frequency"] = min(row["log_frequency"], model.log_frequency(token))
                row["sentence_position"], row["ends_sentence"] = owner - owners[0], int(owner == owners[-1])
        words += rows
    return words


def regress(words: Words) -> dict[str, Any]:
    """Least squares on mean reading times, with and without `steps`. Each story is held out in turn."""
    from scipy import stats

    def column(name: str, lag: int = 0) -> np.ndarray:
        values = np.array([word[name] for word in words], float)
        return np.where(np.roll(story, lag) == story, np.roll(values, lag), np.nan)

    story = np.array([word["item"] for word in words])
    usual = [
        np.ones(len(words)),
        *map(column, LOCAL),
        *(column(name, lag) for name in SPILLING for lag in LAGS),
    ]
    design, times = np.stack([*usual, *(column("steps", lag) for lag in LAGS)], 1), column("time")
    is_kept = np.isfinite(design).all(1) & np.isfinite(times)
    design, times, story = design[is_kept], times[is_kept], story[is_kept]
    if len(stories := np.unique(story)) < 3:
        raise InputError(f"only {len(stories)} stories have words with every predictor, and three are needed")

    gains, slopes, errors = [], [], np.zeros(2)
    for held_out in (story == one for one in stories):
        likelihoods = []
        for model, own in enumerate((design[:, : len(usual)], design)):
            weights = np.linalg.lstsq(own[~held_out], times[~held_out])[0]
            residuals = times - own @ weights
            likelihoods.append(
                stats.norm.logpdf(residuals[held_out], scale=residuals[~held_out].std()).mean()
            )
            errors[model] += np.square(residuals[held_out]).sum()
        gains.append(likelihoods[1] - likelihoods[0])
        slopes.append(weights[len(usual) :])

    # Words of one story are not independent, so the intervals are a jackknife over stories.
    whole, left_out = np.linalg.lstsq(design, times)[0][len(usual) :], np.array(slopes)
    whole, left_out = np.append(whole, whole.sum()), np.column_stack([left_out, left_out.sum(1)])
    margins = stats.t.ppf(0.975, len(stories) - 1) * np.sqrt(len(stories) - 1) * left_out.std(0)
    r_squared = (1 - errors / np.square(times - times.mean()).sum()).tolist()
    fit = {"words": len(times), "stories": len(stories), "r2_without": r_squared[0], "r2_with": r_squared[1]}
    fit |= dict(zip(("log_likelihood_gain", "low", "high"), mean_interval(gains), strict=True))
    return {
        "fit": [fit | {"stories_improved": int(sum(gain > 0 for gain in gains))}],
        "slopes": [
            {"words_back": str(lag), "ms_per_step": slope, "low": slope - margin, "high": slope + margin}
            for lag, slope, margin in zip((*LAGS, "sum"), whole.tolist(), margins.tolist(), strict=True)
        ],
    }


def _garden_path_times(reader: Reader, slopes: list[float]) -> list[dict[str, Any]]:
    """The intervals are over items, with the slopes taken as known."""
    pairs, rows = read_pairs(reader), []
    for name in CONSTRUCTIONS.values():
        for region in REGIONS:
            times = [
                sum(slope * pair.effects[region - lag] for lag, slope in zip(LAGS, slopes, strict=True))
                for pair in pairs
                if pair.construction == name
            ]
            interval = dict(zip(("ms", "low", "high"), mean_interval(times), strict=True))
            rows.append({"construction": name, "region": region, **interval})
    return rows

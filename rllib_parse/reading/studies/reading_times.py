"""Sets a reader's effort beside reading times: a user's own, or the UCL corpus's."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from rllib_parse.data.downloads import fetch_corpus
from rllib_parse.data.regions import unmarked
from rllib_parse.data.sheets import numbers_in, read_sheet, stimulus_sheet
from rllib_parse.envs.agenda.options import GPT2, NO_MODEL, SearcherTaskOptions
from rllib_parse.envs.agenda.trees import read_trees
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import STANDARD_CORPUS, open_reader
from rllib_parse.reading.protocol import Reader, signature
from rllib_parse.reading.rows import load_language_model, read_items
from rllib_parse.reading.studies.baselines import Trigrams
from rllib_parse.reading.studies.regression import SPILLING, Words, regress
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, json_text
from rllib_parse.utils.outputs import output_files, write_output

GROUPS = 10  # Short items are held out in this many groups.
Times = Mapping[tuple[int, int], float]  # By item and position.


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
) -> dict[str, Any]:
    """The `fit` and the `slopes`. `stimuli` is a file for `read`, with its sentences in `column`.

    `times` has a `position`, the `measure`, and those of the stimuli's columns that tell its rows apart.
    A word's times are averaged. The versions of one `item` are held out together.
    """
    inputs = input_files(stimuli, times, run=run, language_model=language_model)
    targets = study_files(out, "reading_times", inputs)
    sheet = stimulus_sheet(stimuli, [column] if column else (), encoding)
    texts = dict(enumerate(unmarked([row[sheet.chosen[0]] for row in sheet.rows], region_mark), 1))
    found = _joined_times(sheet.rows, texts, times, measure, encoding)
    items = [
        {_plain(name): one for name, one in row.items()}.get("item", row[sheet.chosen[0]])
        for row in sheet.rows
    ]
    return _study(run, texts, found, dict(zip(texts, items, strict=True)), language_model, targets)


def ucl(
    run: StrPath | None = None,
    *,
    measure: str = "self_paced_reading_time",
    language_model: str | None = None,
    out: StrPath | None = None,
) -> dict[str, Any]:
    """As `reading_times`. `measure` may be any of the corpus's columns, such as `RTfirstpass`."""
    targets = study_files(out, "ucl", input_files(run=run, language_model=language_model))
    path = fetch_corpus("ucl") / "all_measures.csv"
    sheet = read_sheet(path, ["sent_id", "context_length", measure, "sentence"])
    items, before, values = (numbers_in(sheet, name, path, allow_gaps=True) for name in sheet.chosen[:3])
    texts = dict(
        sorted({int(item): row["sentence"] for item, row in zip(items, sheet.rows, strict=True)}.items())
    )
    times = {
        (int(item), int(count) + 1): value for item, count, value in zip(items, before, values, strict=True)
    }
    return _study(run, texts, times, {item: item for item in texts}, language_model, targets)


def _plain(text: str) -> str:
    """Statistics programs often write item 1 as 1.0."""
    return " ".join(text.lower().split()).removesuffix(".0")


def _joined_times(
    stimuli: list[dict[str, str]], texts: Mapping[int, str], path: StrPath, measure: str, encoding: str | None
) -> Times:
    sheet = read_sheet(path, ["position", measure], encoding)
    theirs = {_plain(name): name for name in sheet.rows[0] if name not in sheet.chosen}
    shared = {name: theirs[_plain(name)] for name in stimuli[0] if _plain(name) in theirs}
    item_of = {tuple(_plain(row[name]) for name in shared): item for item, row in enumerate(stimuli, 1)}
    if len(item_of) < len(stimuli):
        names = ", ".join(shared) or "none"
        raise InputError(
            f"{path}: the columns that it shares with the stimuli ({names}) do not tell those apart"
        )
    positions, values = (
        numbers_in(sheet, sheet.chosen[0], path),
        numbers_in(sheet, sheet.chosen[1], path, True),
    )
    found = defaultdict(list)
    for row, line, position, value in zip(sheet.rows, sheet.lines, positions, values, strict=True):
        if (key := tuple(_plain(row[name]) for name in shared.values())) not in item_of:
            raise InputError(f"{path}, line {line}: no stimulus has {dict(zip(shared, key, strict=True))}")
        if position not in range(1, (count := len(texts[item_of[key]].split())) + 1):
            raise InputError(
                f"{path}, line {line}: position {position:g} is not one of its words, 1 to {count}"
            )
        if math.isfinite(value):
            found[item_of[key], int(position)].append(value)
    return {place: fmean(own) for place, own in found.items()}


def _study(
    run: StrPath | None,
    texts: Mapping[int, str],
    times: Times,
    kept_together: Mapping[int, Hashable],
    language_model: str | None,
    targets: list[Path],
) -> dict[str, Any]:
    reader = open_reader(run)
    words, model = measured_words(reader, texts, times, language_model)
    groups = {key: number % GROUPS for number, key in enumerate(dict.fromkeys(kept_together.values()))}
    for word in words:
        word["group"] = groups[kept_together[word["item"]]]
    write_study(targets, results := fitted(reader, words, model), words)
    return results


def measured_words(
    reader: Reader, texts: Mapping[int, str], times: Times, language_model: str | None
) -> tuple[Words, str | None]:
    """`read`'s rows with the other predictors, and the name of the model whose `lm_surprisal` they have."""
    # An export has no trees of its own to count words in.
    examples = (
        reader.task.examples or read_trees(SearcherTaskOptions.checked({"corpus": STANDARD_CORPUS})).examples
    )
    train = [example.words for example in examples if example.split == "train"]
    runner, trigrams, words = _baseline_model(language_model), Trigrams(train), []
    name = runner.name if runner else None
    readings = read_items(reader, list(texts.values()), language_model=name or reader.language_model)
    for item, (rows, sentences) in zip(texts, readings, strict=True):
        for zone, row in enumerate(rows, 1):
            row |= {
                "item": item,
                "zone": zone,
                "time": times.get((item, zone), np.nan),
                "length": len(row["word"]),
            }
            row |= {"has_punctuation": int(not row["word"].isalnum()), "log_frequency": 0.0, "surprisal": 0.0}
            row |= {"sentence_position": np.nan, "ends_sentence": 0}
            row["log_steps"] = None if row["steps"] is None else math.log1p(row["steps"])
        for (tokens, owners), _ in sentences:
            for token, owner, bits in zip(tokens, owners, trigrams.surprisals(tokens), strict=True):
                row = rows[owner]
                row["surprisal"] += bits
                row["log_frequency"] = min(row["log_frequency"], trigrams.log_frequency(token))
                row["sentence_position"], row["ends_sentence"] = owner - owners[0], int(owner == owners[-1])
        words += [row | signature(reader) for row in rows]
    return words, name


def _baseline_model(name: str | None) -> Any:
    """By default GPT-2, where it can be had."""
    if name:
        return None if name.lower() == NO_MODEL else load_language_model(name)
    try:
        return load_language_model(GPT2)
    except InputError as lack:
        warn(f"the baseline has no language model's surprisal, and is easy to beat: {lack}")
        return None


def fitted(reader: Reader, words: Words, language_model: str | None) -> dict[str, Any]:
    """A search's steps are heavy-tailed, so their logarithm is its effort."""
    spilling = (*SPILLING, *["lm_surprisal"] * bool(language_model))
    effort = "log_steps" if reader.has_heavy_tail else "steps"
    results = {"surprisal": "trigram", "language_model": language_model, "effort": effort}
    of_beam = ("belief_update", "syntactic_surprisal") if reader.has_beam else ()
    others = {name: regress(words, name, spilling)["fit"] for name in of_beam}
    return results | regress(words, effort, spilling) | others | signature(reader)


def study_files(out: StrPath | None, name: str, inputs: Iterable[object]) -> list[Path]:
    """Checks the places of a study's summary and of its table of words."""
    return output_files(out, [f"{name}.json", f"{name}_words.csv"], inputs)


def write_study(targets: list[Path], results: dict[str, Any], words: Words) -> None:
    if targets:
        summary, table = targets
        write_output(summary, json_text(results))
        tables.write_table(table, words)

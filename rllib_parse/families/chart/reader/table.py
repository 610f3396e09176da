"""A table of word-by-word effort for a user's own sentences."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rllib_parse.core import tables
from rllib_parse.core.errors import InputError, warn
from rllib_parse.core.files import StrPath, output_file
from rllib_parse.core.progress import tracked
from rllib_parse.corpora.sheets import kept_apart, stimulus_sheet
from rllib_parse.corpora.tokens import words_of
from rllib_parse.families.chart.grammar.grammar import ADDED_ROOT, Grammar
from rllib_parse.families.chart.grammar.stimuli import Stimulus, sentences_of
from rllib_parse.families.chart.kernels.edges import DOT, END, SYMBOL
from rllib_parse.families.chart.reader.effort import (
    Reader,
    Reading,
    current_analysis,
    obstacle,
    open_reader,
    read_all,
)
from rllib_parse.families.chart.reader.searching import SEARCH_MEASURES, Searcher, search_measures
from rllib_parse.families.chart.treebank.factoring import REST

MEASURES = ("steps", "predicts", "completes", "reopens", "entropy", "value_change", "open_constituents")
FLAGS = ("unknown", "gave_up")
OUR_COLUMNS = ("position", "word", *MEASURES, *FLAGS, "note")
WHICH_COLUMN = "column"


class ItemReading(NamedTuple):
    rows: list[dict[str, Any]]  # By word.
    sentences: list[tuple[Stimulus, Any]]  # Of the last sample, if there were several.


def read(
    stimuli: StrPath | Iterable[str],
    *,
    run: StrPath | None = None,
    grammar: Grammar | StrPath | None = None,
    columns: str | Sequence[str] = (),
    samples: int = 0,
    seed: int = 0,
    out: StrPath | None = None,
    encoding: str | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """One row for each word of a file's items, or of a list of texts. docs/reading.md defines the columns.

    With neither `run` nor `grammar`, the standard reader reads. The keywords are the episode's options.
    """
    target = output_file(out, stimuli, grammar) if out else None
    sheet = stimulus_sheet(stimuli, columns, encoding)
    if seed and not samples:
        warn("--seed has no effect without --samples")
    items = [(row, name) for row in sheet.rows for name in sheet.chosen]
    reader = open_reader(run, grammar, encoding=encoding, **options)
    readings = read_items(reader, [row[name] for row, name in items], samples, seed)
    ours = ("position", "word", *measures_of(reader), *FLAGS, "note")
    has_several = len(sheet.chosen) > 1
    renamed = kept_apart(list(sheet.rows[0]), (*ours, *[WHICH_COLUMN] * has_several))
    table = [
        {renamed[key]: value for key, value in row.items()}
        | ({WHICH_COLUMN: name} if has_several else {})
        | word
        for (row, name), reading in zip(items, readings, strict=True)
        for word in reading.rows or [dict.fromkeys(ours) | {"note": "the cell is empty"}]
    ]
    if target:
        tables.write_table(target, table)
    return table


def measures_of(reader: Reader | Searcher) -> tuple[str, ...]:
    return MEASURES + SEARCH_MEASURES * isinstance(reader, Searcher)


def read_items(
    reader: Reader | Searcher, texts: Sequence[str], samples: int = 0, seed: int = 0
) -> list[ItemReading]:
    """With `samples`, every measure is the mean of that many stochastic readings."""
    if samples < 0 or seed < 0:
        raise InputError("the number of samples and the seed must not be negative")
    if samples and not reader.is_stochastic:
        raise InputError("the least-effort policy always reads the same way: leave out --samples")
    words = [words_of(text, reader.vocabulary.word_numbers) for text in texts]
    items = [sentences_of(own, reader.vocabulary) for own in words]
    sentences = dict.fromkeys(tuple(one.tokens) for item in items for one in item)
    obstacles = {tokens: obstacle(reader, tokens) for tokens in sentences}
    distinct = [tokens for tokens in sentences if not obstacles[tokens]]
    seeds = [[seed, sample] for sample in range(samples)] or [None]  # type: ignore[list-item]
    totals: list[Any] = [0] * len(items)
    for own_seed in tracked(seeds, "Reading"):
        readings = dict(zip(distinct, read_all(reader, distinct, own_seed), strict=True))
        done = [
            [(one, readings[key]) for one in item if (key := tuple(one.tokens)) in readings] for item in items
        ]
        totals = [
            totals[item] + _measures(reader, words[item], done[item])
            for item in tracked(range(len(items)), "Measuring")
        ]
    if isinstance(reader, Searcher):
        for own, total in zip(tracked(words, "Running the language model"), totals, strict=True):
            total[:, measures_of(reader).index("lm_surprisal")] = len(seeds) * reader.surprisals(own)
    return [
        ItemReading(_rows(reader, text, item, total / len(seeds), obstacles), own)
        for text, item, total, own in zip(words, items, totals, done, strict=True)
    ]


def _measures(
    reader: Reader | Searcher, words: list[str], sentences: list[tuple[Stimulus, Any]]
) -> np.ndarray:
    """[words, the reader's measures and `gave_up`]."""
    if isinstance(reader, Reader):
        return _chart_measures(reader, len(words), sentences)
    found, lacking = search_measures(len(words), sentences), np.full(len(words), np.nan)
    return np.stack([found.get(name, lacking) for name in (*measures_of(reader), "gave_up")], 1)


def _chart_measures(reader: Reader, word_count: int, sentences: list[tuple[Stimulus, Reading]]) -> np.ndarray:
    grammar = reader.env.grammar
    found = np.zeros((word_count, len(MEASURES) + 1))
    steps, predicts, completes, reopens, entropy, value_change, open_constituents, gave_up = found.T
    for stimulus, reading in sentences:
        owners, words_read = np.array(stimulus.owners), np.array(reading.words_read)
        for owner, work, chart in zip(stimulus.owners, reading.work(), reading.charts(), strict=True):
            predicts[owner] += (work[:, DOT] == 1).sum()
            completes[owner] += (work[:, DOT] > 1).sum()
            reopens[owner] += (work[:, END] <= stimulus.owners.index(owner)).sum()
            labels = [grammar.categories[chart[edge, SYMBOL]] for edge in current_analysis(grammar, chart)]
            open_constituents[owner] = sum(
                not (label == ADDED_ROOT or label.endswith(REST)) for label in labels
            )
        open_constituents[owners[-1]] *= reading.tree is None
        at = owners[words_read[1:] - 1]  # By decision but the first, which can only scan: its word.
        decisions = np.bincount(at, minlength=word_count).clip(min=1)
        entropy += np.bincount(at, reading.entropies[1:], word_count) / decisions
        value_change += np.bincount(at, np.diff(reading.values) * (np.diff(words_read) > 0), word_count)
        gave_up[owners[reading.given_up]] = 1
    steps += predicts + completes
    if not reader.is_stochastic:
        entropy[:] = np.nan
    if not reader.has_values:
        value_change[:] = np.nan
    return found


def _rows(
    reader: Reader | Searcher,
    words: list[str],
    sentences: list[Stimulus],
    measures: np.ndarray,
    obstacles: dict[tuple[str, ...], str | None],
) -> list[dict[str, Any]]:
    grammar, budget, names = reader.vocabulary, reader.env.options.word_budget, measures_of(reader)
    failure = (
        f"{2 * budget} expansions did not read it, so it took the quickest way on"
        if isinstance(reader, Searcher)
        else f"no step was left, or {budget} did not attach it"
    )
    rows: list[dict[str, Any]] = []
    for position, (word, values) in enumerate(zip(words, measures.tolist(), strict=True), 1):
        *numbers, gave_up = (
            None if math.isnan(v) else int(v) if v.is_integer() else round(v, 4) for v in values
        )
        note = failure if gave_up else ""
        own = dict(zip(names, numbers, strict=True))
        rows.append(
            {"position": position, "word": word, **own, "unknown": 0, "gave_up": gave_up, "note": note}
        )
    for sentence in sentences:
        limit = obstacles[tuple(sentence.tokens)]
        for token, owner in zip(*sentence, strict=True):
            if token not in grammar.word_numbers:
                rows[owner]["unknown"] = 1
                if not grammar.is_open:
                    rows[owner]["note"] = f"the grammar lacks {token!r}"
            if limit:
                rows[owner] |= dict.fromkeys(names) | {"gave_up": 1, "note": f"not read: {limit}"}
    return rows

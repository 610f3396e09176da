"""A table of word-by-word effort for a user's own sentences."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rllib_parse.corpora.sheets import kept_apart, stimulus_sheet
from rllib_parse.corpora.stimuli import Stimulus, sentences_of
from rllib_parse.corpora.tokens import words_of
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.reading.base.protocol import Reader
from rllib_parse.reading.opening import open_reader
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, output_file
from rllib_parse.utils.progress import tracked

FLAGS = ("unknown", "gave_up")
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
    ours = ("position", "word", *reader.columns, *FLAGS, "note")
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


def read_items(reader: Reader, texts: Sequence[str], samples: int = 0, seed: int = 0) -> list[ItemReading]:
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
        readings = dict(zip(distinct, reader.read_all(distinct, own_seed), strict=True))
        done = [
            [(one, readings[key]) for one in item if (key := tuple(one.tokens)) in readings] for item in items
        ]
        totals = [
            totals[item] + _measures(reader, words[item], done[item])
            for item in tracked(range(len(items)), "Measuring")
        ]
    if reader.language_model:
        from rllib_parse.families.agenda.language_model import language_model

        surprisals = language_model(reader.language_model).surprisals
        for own, total in zip(tracked(words, "Running the language model"), totals, strict=True):
            total[:, reader.columns.index("lm_surprisal")] = len(seeds) * np.array(
                surprisals(own) if own else []
            )
    return [
        ItemReading(_rows(reader, text, item, total / len(seeds), obstacles), own)
        for text, item, total, own in zip(words, items, totals, done, strict=True)
    ]


def obstacle(reader: Reader, tokens: Sequence[str]) -> str | None:
    """The limit that a sentence is past, if any."""
    try:
        reader.check_limits(tokens)
    except InputError as limit:
        return str(limit)
    return None


def _measures(reader: Reader, words: list[str], sentences: list[tuple[Stimulus, Any]]) -> np.ndarray:
    """[words, the reader's columns and `gave_up`]."""
    found, lacking = reader.measures(len(words), sentences), np.full(len(words), np.nan)
    return np.stack([found.get(name, lacking) for name in (*reader.columns, "gave_up")], 1)


def _rows(
    reader: Reader,
    words: list[str],
    sentences: list[Stimulus],
    measures: np.ndarray,
    obstacles: dict[tuple[str, ...], str | None],
) -> list[dict[str, Any]]:
    grammar, names = reader.vocabulary, reader.columns
    rows: list[dict[str, Any]] = []
    for position, (word, values) in enumerate(zip(words, measures.tolist(), strict=True), 1):
        *numbers, gave_up = (
            None if math.isnan(v) else int(v) if v.is_integer() else round(v, 4) for v in values
        )
        note = reader.give_up_note if gave_up else ""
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

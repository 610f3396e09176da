"""Has a reader read texts, and gives a row of measures for each word."""

import math
import sys
from bisect import bisect_right
from collections.abc import Sequence
from decimal import Context, Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rllib_parse.data.regions import as_shown
from rllib_parse.data.stimuli import Stimulus, sentences_of
from rllib_parse.data.tokens import words_of
from rllib_parse.reading.protocol import Reader
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked

if TYPE_CHECKING:
    from rllib_parse.envs.agenda.language_model import LanguageModel

FLAGS = ("unknown", "gave_up")
LM_SURPRISAL, PREFIX_PROBABILITY = "lm_surprisal", "prefix_probability"


class ItemReading(NamedTuple):
    rows: list[dict[str, Any]]  # By word.
    sentences: list[tuple[Stimulus, Any]]  # Of the last sample, if there were several.


def read_items(
    reader: Reader, texts: Sequence[str], samples: int = 0, seed: int = 0, language_model: str | None = None
) -> list[ItemReading]:
    """With `samples`, every measure is the mean of that many stochastic readings.

    With a `language_model`, the rows have its surprisal.
    """
    if samples < 0 or seed < 0:
        raise InputError("the number of samples and the seed must not be negative")
    if samples and not reader.is_stochastic:
        raise InputError("the least-effort policy always reads the same way: leave out --samples")
    if language_model:
        load_language_model(language_model)  # One that cannot be used is refused before the reading.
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
    found = [
        ItemReading(_rows(reader, text, item, total / len(seeds), obstacles), own)
        for text, item, total, own in zip(words, items, totals, done, strict=True)
    ]
    for one in found if reader.has_beam else ():
        _add_tags(reader, one)
    if language_model:
        add_surprisal([one.rows for one in found], texts, language_model)
    return found


def columns_of(reader: Reader) -> tuple[str, ...]:
    return "position", "word", *reader.columns, "sentence_number", *["tag"] * reader.has_beam, *FLAGS, "note"


def _add_tags(reader: Reader, item: ItemReading) -> None:
    for (tokens, owners), reading in item.sentences:
        for owner, tag in zip(owners, reader.tags(tokens, reading), strict=True):
            item.rows[owner]["tag"] = "+".join(filter(None, [item.rows[owner]["tag"], tag]))


def load_language_model(name: str) -> "LanguageModel":
    from rllib_parse.envs.agenda.language_model import language_model

    return language_model(name)


def add_surprisal(items: list[list[dict[str, Any]]], texts: Sequence[str], name: str) -> None:
    """Gives each item's rows a causal language model's surprisal, from the item's text."""
    from rllib_parse.envs.agenda.surprisal import surprisals

    shown = [as_shown(text, [row["word"] for row in rows]) for text, rows in zip(texts, items, strict=True)]
    for rows, item_bits in zip(items, surprisals(load_language_model(name), shown), strict=True):
        for row, bits in zip(rows, item_bits, strict=True):
            row[LM_SURPRISAL] = round(bits, 4)
            row.update({last: row.pop(last) for last in (*FLAGS, "note") if last in row})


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
        *numbers, gave_up = map(_rounded, (*names, "gave_up"), values)
        note = reader.give_up_note if gave_up else ""
        own = dict(zip(names, numbers, strict=True))
        rows.append(
            dict.fromkeys(columns_of(reader))
            | {"position": position, "word": word, **own, "unknown": 0, "gave_up": gave_up, "note": note}
        )
    starts = [sentence.owners[0] for sentence in sentences]
    for place, row in enumerate(rows):
        row["sentence_number"] = max(1, bisect_right(starts, place))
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


def _rounded(name: str, value: float) -> float | Decimal | None:
    if math.isnan(value):
        return None
    if name == PREFIX_PROBABILITY:
        return probability_of(value, digits=6)
    value = round(value, 4)
    return int(value) if value.is_integer() else value


def probability_of(log2: float, digits: int) -> float | Decimal:
    """2 to that power, in so many significant digits. It is a `Decimal` if a float is too coarse for it."""
    if -math.inf < log2 < sys.float_info.min_exp:
        return Context(prec=digits).power(2, Decimal(log2))
    probability = float(f"{2**log2:.{digits}g}")
    return int(probability) if probability.is_integer() else probability

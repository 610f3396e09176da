"""Runs a reader over texts, and builds a row of measures for each word.

An *item* is one text, which may hold several sentences. A *word* is what white space separates, and it may
hold several *tokens*, such as a clitic or a comma. A `Stimulus` maps each token to its word in `owners`.
"""

import math
import sys
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from decimal import Context, Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from rllib_parse.data.regions import words_with_spacing
from rllib_parse.data.stimuli import Stimulus, split_into_sentences
from rllib_parse.data.tokens import words_of
from rllib_parse.reading.readers.protocol import Reader, SentenceReading
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked

if TYPE_CHECKING:
    from rllib_parse.envs.agenda.language_model import LanguageModel

FLAGS = ("unknown", "gave_up")
LAST_COLUMNS = (*FLAGS, "note")
LM_SURPRISAL = "lm_surprisal"
UNCORRECTED = "lm_surprisal_uncorrected"

Row: TypeAlias = dict[str, Any]  # One row of a table, by column name. An empty cell is None.


class ItemReading(NamedTuple):
    """One item's row for each word, and the readings of its sentences."""

    rows: list[Row]
    sentences: list[tuple[Stimulus, SentenceReading]]  # From the last sample, if there were several.


def read_items(reader: Reader, texts: Sequence[str], language_model: str | None = None) -> list[ItemReading]:
    """Reads each text, and returns its rows. A sentence that is past the reader's limits gets empty measures.

    With a `language_model`, the rows also have its surprisal.
    """
    if language_model:
        load_language_model(language_model)  # Refuses an unusable model before the slow part.
    words_by_item = [words_of(text, reader.vocabulary.word_numbers) for text in texts]
    sentences_by_item = [split_into_sentences(words, reader.vocabulary) for words in words_by_item]
    items = read_sentences(reader, words_by_item, sentences_by_item)
    if language_model:
        add_surprisal([item.rows for item in items], texts, language_model)
    return items


def read_sentences(
    reader: Reader,
    words_by_item: Sequence[list[str]],
    sentences_by_item: Sequence[list[Stimulus]],
    samples: int = 0,
    seed: int = 0,
) -> list[ItemReading]:
    """Reads items that are already split into words and sentences, and returns the reader's own measures.

    With `samples`, every measure is the mean of that many stochastic readings.
    """
    distinct = dict.fromkeys(tuple(tokens) for sentences in sentences_by_item for tokens, _ in sentences)
    limits = {tokens: exceeded_limit(reader, tokens) for tokens in distinct}
    readable = [tokens for tokens in distinct if not limits[tokens]]

    sample_seeds: Sequence[list[int] | None] = [None]
    if samples:
        sample_seeds = [[seed, sample] for sample in range(samples)]
    totals = [np.zeros((len(words), len(reader.columns) + 1)) for words in words_by_item]
    for sample_seed in tracked(sample_seeds, "Reading"):
        readings = dict(zip(readable, reader.read_all(readable, sample_seed), strict=True))
        readings_by_item = [_pair_with_readings(sentences, readings) for sentences in sentences_by_item]
        for index in tracked(range(len(words_by_item)), "Measuring"):
            totals[index] += _measure_matrix(reader, len(words_by_item[index]), readings_by_item[index])

    items = []
    for index, sentences in enumerate(sentences_by_item):
        rows = _word_rows(reader, words_by_item[index], totals[index] / len(sample_seeds))
        _annotate_sentences(reader, rows, sentences, limits)
        items.append(ItemReading(rows, readings_by_item[index]))
        if reader.has_beam:
            _add_tags(reader, items[-1])
    return items


def reader_columns(reader: Reader) -> tuple[str, ...]:
    """Returns the names of the columns in a reader's rows, in order."""
    tag = ("tag",) if reader.has_beam else ()
    return "position", "word", *reader.columns, "sentence_number", *tag, *LAST_COLUMNS


def exceeded_limit(reader: Reader, tokens: Sequence[str]) -> str | None:
    """Returns the message of the limit that keeps the reader from reading a sentence, or None."""
    try:
        reader.check_limits(tokens)
    except InputError as error:
        return str(error)
    return None


def load_language_model(name: str) -> "LanguageModel":
    """Loads a causal language model. The import is deferred, because it needs torch."""
    from rllib_parse.envs.agenda.language_model import language_model

    return language_model(name)


def add_surprisal(
    rows_by_item: list[list[Row]], texts: Sequence[str], model_name: str, uncorrected: bool = False
) -> None:
    """Adds a causal language model's surprisal to each item's rows, given the item's text as it was shown.

    With `uncorrected`, it also adds the surprisal without the leading-space correction.
    """
    from rllib_parse.envs.agenda.language_model import word_surprisals

    shown = [
        words_with_spacing(text, [row["word"] for row in rows])
        for text, rows in zip(texts, rows_by_item, strict=True)
    ]
    bits_by_item = word_surprisals(load_language_model(model_name), shown)
    for rows, item_bits in zip(rows_by_item, bits_by_item, strict=True):
        for row, bits, uncorrected_bits in zip(rows, *item_bits, strict=True):
            add_cells(row, {LM_SURPRISAL: round(bits, 4)})
            if uncorrected:
                add_cells(row, {UNCORRECTED: round(uncorrected_bits, 4)})


def add_cells(row: Row, cells: Row) -> None:
    """Adds cells to a row, and keeps its flags and its note last."""
    row.update(cells)
    for column in LAST_COLUMNS:
        if column in row:
            row[column] = row.pop(column)


def join_tags(earlier: str | None, tag: str) -> str:
    """Appends a token's tag to those of its word's earlier tokens."""
    return "+".join(filter(None, [earlier, tag]))


def probability_from_log2(log2: float, digits: int) -> float | Decimal:
    """Returns `2 ** log2` to `digits` significant digits, as a `Decimal` if a float would underflow."""
    if -math.inf < log2 < sys.float_info.min_exp:
        return Context(prec=digits).power(2, Decimal(log2))
    probability = float(f"{2**log2:.{digits}g}")
    return int(probability) if probability.is_integer() else probability


def _pair_with_readings(
    sentences: list[Stimulus], readings: Mapping[tuple[str, ...], SentenceReading]
) -> list[tuple[Stimulus, SentenceReading]]:
    """Pairs each sentence with its reading, and leaves out those that were not read."""
    return [
        (sentence, readings[tuple(sentence.tokens)])
        for sentence in sentences
        if tuple(sentence.tokens) in readings
    ]


def _measure_matrix(
    reader: Reader, word_count: int, sentences: list[tuple[Stimulus, SentenceReading]]
) -> np.ndarray:
    """Returns [words, columns + 1]: the reader's columns, then `gave_up`. What it does not measure is NaN."""
    measures = reader.measures(word_count, sentences)
    missing = np.full(word_count, np.nan)
    return np.stack([measures.get(name, missing) for name in (*reader.columns, "gave_up")], 1)


def _word_rows(reader: Reader, words: list[str], measures: np.ndarray) -> list[Row]:
    """Builds an item's rows from a matrix that is laid out as `_measure_matrix`'s."""
    rows = []
    for position, (word, values) in enumerate(zip(words, measures.tolist(), strict=True), 1):
        row: Row = dict.fromkeys(reader_columns(reader))
        row.update(position=position, word=word, unknown=0)
        for column, value in zip((*reader.columns, "gave_up"), values, strict=True):
            row[column] = _cell(column, value)
        row["note"] = reader.give_up_note if row["gave_up"] else ""
        rows.append(row)
    return rows


def _cell(column: str, value: float) -> float | Decimal | None:
    """Rounds a measure for the table."""
    if math.isnan(value):
        return None
    if column == "prefix_probability":
        return probability_from_log2(value, digits=6)
    value = round(value, 4)
    return int(value) if value.is_integer() else value


def number_sentences(rows: list[Row], sentences: list[Stimulus]) -> None:
    """Gives each word's row the number of the last sentence that starts at or before it."""
    first_words = [sentence.owners[0] for sentence in sentences]
    for word, row in enumerate(rows):
        row["sentence_number"] = max(1, bisect_right(first_words, word))


def _annotate_sentences(
    reader: Reader, rows: list[Row], sentences: list[Stimulus], limits: Mapping[tuple[str, ...], str | None]
) -> None:
    """Numbers the sentences, flags unknown words, and empties the measures of sentences past a limit."""
    number_sentences(rows, sentences)
    for tokens, owners in sentences:
        limit = limits[tuple(tokens)]
        for token, word in zip(tokens, owners, strict=True):
            if token not in reader.vocabulary.word_numbers:
                rows[word]["unknown"] = 1
                if not reader.vocabulary.is_open:
                    rows[word]["note"] = f"the grammar lacks {token!r}"
            if limit:
                rows[word] |= dict.fromkeys(reader.columns) | {"gave_up": 1, "note": f"not read: {limit}"}


def _add_tags(reader: Reader, item: ItemReading) -> None:
    for (tokens, owners), reading in item.sentences:
        for word, tag in zip(owners, reader.tags(tokens, reading), strict=True):
            item.rows[word]["tag"] = join_tags(item.rows[word]["tag"], tag)

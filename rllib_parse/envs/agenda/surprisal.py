"""A causal language model's surprisal at each word of a text."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, takewhile
from operator import eq
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rllib_parse.data.tokens import straightened
from rllib_parse.envs.agenda.language_model import SEPARATORS, LanguageModel

SPACES = ("\u0120", "\u2581", " ")  # How tokenisers mark a piece that begins a word.


def surprisals(model: LanguageModel, texts: Sequence[Sequence[str]]) -> list[list[float]]:
    """By text and word, the bits given the words before it. Each word comes with the space before it, if any.

    A leading space says that the word before has ended, so its cost belongs to that word (Pimentel and
    Meister, 2024).
    """
    encodings = [_encoded(model, list(map(straightened, words))) for words in texts]
    sequences = [pieces for pieces, _ in encodings]
    # By text and piece: the log-probabilities of the next piece, and of a word's end.
    next_logs, end_logs = ([np.zeros(len(pieces)) for pieces in sequences] for _ in range(2))
    opening = len(model.opening)

    def logits_of(pieces: Tensor, count: int, **caching: Any) -> Any:
        return model.model(pieces, logits_to_keep=count, **caching)

    for number, start, logits in model.run(logits_of, sequences, opening):
        pieces = sequences[number]
        may_follow, may_begin = _edges_of_words(model, logits.shape[1])
        for place, row in enumerate(logits, start):
            logs, following = row.log_softmax(0), pieces[min(place + 1, len(pieces) - 1)]
            edge = may_begin if place == opening - 1 and may_begin[following] else may_follow
            next_logs[number][place], end_logs[number][place] = logs[following], logs[edge].logsumexp(0)
    bits = []
    for words, (_, ends), nexts, word_ends in zip(texts, encodings, next_logs, end_logs, strict=True):
        # A word is not known to have ended where the next follows with no space.
        has_ended = [True, *(word.startswith(" ") for word in words[1:]), True][: len(ends)]
        totals = np.append(0, nexts.cumsum())[ends] + word_ends[ends] * has_ended
        bits.append((np.diff(-totals) / math.log(2)).tolist())
    return bits


def _encoded(model: LanguageModel, words: Sequence[str]) -> tuple[list[int], np.ndarray]:
    """The pieces of the whole text after the opening, and the place of the opening's last and each word's."""
    text, stops = "".join(words), list(accumulate(map(len, words)))
    options = {"add_special_tokens": False, "split_special_tokens": True}
    if model.tokenizer.is_fast:
        encoding = model.tokenizer(text, return_offsets_mapping=True, **options)
        pieces = encoding["input_ids"]
        # A piece belongs to the word in which it begins. A lone space may be given no width, at its end.
        starts = [start - (0 < start == stop) for start, stop in encoding["offset_mapping"]]
        counts = np.searchsorted(starts, stops).tolist()
    else:  # A tokeniser that is written in Python gives no offsets.
        pieces = model.tokenizer.encode(text, **options)
        prefixes = (model.tokenizer.encode(text[:stop], **options) for stop in stops)
        counts = [sum(takewhile(bool, map(eq, pieces, prefix))) for prefix in prefixes]
    return model.opening + pieces, np.array([0, *counts]) + len(model.opening) - 1


@cache
def _edges_of_words(model: LanguageModel, size: int) -> tuple[Tensor, Tensor]:
    """By each of `size` pieces: whether it may follow a whole word, and whether it has no leading space."""
    vocabulary = {token: piece for token, piece in model.tokenizer.get_vocab().items() if piece < size}
    is_spaced = torch.zeros(size, dtype=torch.bool)
    is_spaced[[piece for token, piece in vocabulary.items() if token.startswith(SPACES)]] = True
    may_follow = is_spaced.clone() if is_spaced.any() else ~is_spaced  # Not all tokenisers mark spaces.
    endings = (model.tokenizer.eos_token or model.tokenizer.bos_token, *SEPARATORS)
    may_follow[[vocabulary[token] for token in endings if token in vocabulary]] = True
    return may_follow, ~is_spaced

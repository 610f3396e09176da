"""A causal language model's surprisal at each word of a text."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, takewhile
from operator import eq

import numpy as np
import torch
from torch import Tensor

from rllib_parse.data.tokens import straightened
from rllib_parse.envs.agenda.language_model import SEPARATORS, ForwardOutput, LanguageModel

SPACES = ("\u0120", "\u2581", " ")  # How tokenisers mark a piece that begins a word.


def surprisals(model: LanguageModel, texts: Sequence[Sequence[str]]) -> list[list[float]]:
    """Returns the surprisal in bits of each word of each text, given the words before it.

    Each word comes with its leading space, if it has one. That space says that the word before has ended, so
    its cost is moved to that word (Pimentel and Meister, 2024).
    """
    encodings = [_encode_words(model, list(map(straightened, words))) for words in texts]
    next_log_probs, boundary_log_probs = _piece_log_probs(model, [pieces for pieces, _ in encodings])
    bits = []
    for index, (words, (_, ends)) in enumerate(zip(texts, encodings, strict=True)):
        # A word is not known to have ended where the next follows with no space.
        has_ended = [True, *(word.startswith(" ") for word in words[1:]), True][: len(ends)]
        # The log-probability of the text up to the end of its prefix, and then of each word.
        log_probs = np.append(0, next_log_probs[index].cumsum())[ends]
        log_probs += boundary_log_probs[index][ends] * has_ended
        bits.append((np.diff(-log_probs) / math.log(2)).tolist())
    return bits


def _piece_log_probs(
    model: LanguageModel, texts: Sequence[list[int]]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Returns two log-probabilities after each piece of each text: of the next piece, and of a word's end."""

    def forward(pieces: Tensor, count: int, **cache_options: object) -> ForwardOutput:
        return model.model(pieces, logits_to_keep=count, **cache_options)

    next_log_probs = [np.zeros(len(pieces)) for pieces in texts]
    boundary_log_probs = [np.zeros(len(pieces)) for pieces in texts]
    prefix_length = len(model.prefix)
    for index, start, logits in model.run(forward, texts, prefix_length):
        pieces = texts[index]
        may_follow_word, is_unspaced = _boundary_masks(model, logits.shape[1])
        for position, row in enumerate(logits, start):
            log_probs = row.log_softmax(0)
            next_piece = pieces[min(position + 1, len(pieces) - 1)]
            # A first word with no leading space is conditioned on having none.
            starts_unspaced = position == prefix_length - 1 and is_unspaced[next_piece]
            is_boundary = is_unspaced if starts_unspaced else may_follow_word
            next_log_probs[index][position] = log_probs[next_piece]
            boundary_log_probs[index][position] = log_probs[is_boundary].logsumexp(0)
    return next_log_probs, boundary_log_probs


def _encode_words(model: LanguageModel, words: Sequence[str]) -> tuple[list[int], np.ndarray]:
    """Encodes a text whole, after the model's prefix.

    Returns the pieces, and [1 + words] positions: of the prefix's last piece, and then of each word's.
    """
    text = "".join(words)
    word_stops = list(accumulate(map(len, words)))  # In characters.
    options = {"add_special_tokens": False, "split_special_tokens": True}
    if model.tokenizer.is_fast:
        encoding = model.tokenizer(text, return_offsets_mapping=True, **options)
        pieces = encoding["input_ids"]
        # A piece belongs to the word in which it begins. A lone space may be given no width, at its end.
        piece_starts = [
            start - 1 if 0 < start == stop else start for start, stop in encoding["offset_mapping"]
        ]
        piece_counts = np.searchsorted(piece_starts, word_stops).tolist()
    else:  # A tokeniser that is written in Python gives no offsets.
        pieces = model.tokenizer.encode(text, **options)
        piece_counts = [
            _common_prefix_length(pieces, model.tokenizer.encode(text[:stop], **options))
            for stop in word_stops
        ]
    return model.prefix + pieces, np.array([0, *piece_counts]) + len(model.prefix) - 1


def _common_prefix_length(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


@cache
def _boundary_masks(model: LanguageModel, size: int) -> tuple[Tensor, Tensor]:
    """Returns two masks [size] of pieces: those that may follow a whole word, and those with no space."""
    vocabulary = {token: piece for token, piece in model.tokenizer.get_vocab().items() if piece < size}
    is_spaced = torch.zeros(size, dtype=torch.bool)
    is_spaced[[piece for token, piece in vocabulary.items() if token.startswith(SPACES)]] = True
    may_follow_word = is_spaced.clone() if is_spaced.any() else ~is_spaced  # Not all tokenisers mark spaces.
    endings = (model.tokenizer.eos_token or model.tokenizer.bos_token, *SEPARATORS)
    may_follow_word[[vocabulary[token] for token in endings if token in vocabulary]] = True
    return may_follow_word, ~is_spaced

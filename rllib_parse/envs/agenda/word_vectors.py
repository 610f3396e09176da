"""The vector that a frozen language model gives each token of a sentence."""

import copy
import json
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.data.tokens import straightened
from rllib_parse.envs.agenda.language_model import LanguageModel
from rllib_parse.nn.pretrained import pretrained_digest
from rllib_parse.utils.cache import remembered
from rllib_parse.utils.progress import tracked

DEPTH = 7 / 12  # Syntax is clearest a little past the middle.
BATCH = 48  # Sentences.
CACHED_TOGETHER = 20 * BATCH
SPELLINGS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "``": '"', "''": '"'}
NO_SPACE_AFTER = {"(", "[", "$", "-", "/"}
NO_SPACE_BEFORE = {*".,;:!?)]%-/", "...", "n't", "'s", "'re", "'ve", "'ll", "'d", "'m", "'"}


def as_written(tokens: Sequence[str]) -> list[str]:
    """A treebank's tokens as a language model knows text: each with its space before it, if it has one."""
    written, is_joined, is_quoting = [], True, False
    for token in tokens:
        text = straightened(SPELLINGS.get(token, token))
        is_quoting ^= text == '"'
        closes = text.lower() in NO_SPACE_BEFORE or (text == '"' and not is_quoting)
        written.append(text if is_joined or closes else f" {text}")
        is_joined = text in NO_SPACE_AFTER or (text == '"' and is_quoting)
    return written


def word_vectors(model: LanguageModel, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """By sentence, [tokens, size]."""
    encodings, lower = [encoded(model, tokens) for tokens in sentences], _lower_layers(model)
    states: list[list[Tensor]] = [[] for _ in sentences]

    def states_of(pieces: Tensor, _count: int, **caching: Any) -> Any:
        return lower(pieces, **caching)

    for number, _, outputs in model.run(states_of, [pieces for pieces, _ in encodings], opening=1):
        states[number].append(outputs.half())
    return [torch.cat(parts)[ends].numpy() for parts, (_, ends) in zip(states, encodings, strict=True)]


def corpus_vectors(model: LanguageModel, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """As `word_vectors`, in larger batches. A real corpus takes minutes, so they are cached as they come."""
    order = sorted(range(len(sentences)), key=lambda number: len(encoded(model, sentences[number])[0]))
    digest, vectors = pretrained_digest(model.tokenizer, model.model), dict[int, np.ndarray]()
    for first in tracked(range(0, len(order), CACHED_TOGETHER), "Running the language model"):
        part = [sentences[number] for number in order[first : first + CACHED_TOGETHER]]
        joined = remembered(
            "vectors", __file__, json.dumps([digest, part]), partial(_joined_vectors, model, part)
        )
        vectors |= zip(order[first:], np.split(joined, np.cumsum(list(map(len, part)))[:-1]), strict=False)
    return [vectors[number] for number in range(len(sentences))]


@torch.no_grad()
def _joined_vectors(model: LanguageModel, sentences: Sequence[Sequence[str]]) -> np.ndarray:
    encodings = [encoded(model, tokens) for tokens in sentences]
    long = [number for number, (pieces, _) in enumerate(encodings) if len(pieces) > model.window]
    vectors = dict(zip(long, word_vectors(model, [sentences[number] for number in long]), strict=True))
    order = [number for number in range(len(sentences)) if number not in vectors]
    for first in range(0, len(order), BATCH):
        batch = order[first : first + BATCH]
        pieces = nn.utils.rnn.pad_sequence([torch.tensor(encodings[number][0]) for number in batch], True)
        states = _lower_layers(model)(pieces, use_cache=False)[0].half().numpy()
        vectors |= {number: row[encodings[number][1]] for number, row in zip(batch, states, strict=True)}
    return np.concatenate([vectors[number] for number in range(len(sentences))])


def encoded(model: LanguageModel, tokens: Sequence[str]) -> tuple[list[int], np.ndarray]:
    """The pieces, after one that starts a text, and the place of each token's last.

    Each token is encoded alone, so that `do` and `n't` have a vector each. Trained readers depend on this
    encoding, its first piece included.
    """
    starts = (model.tokenizer.bos_token_id, model.tokenizer.eos_token_id, *model.opening)
    start = next(piece for piece in starts if piece is not None)
    by_token = [_pieces_of(model, text) or [start] for text in as_written(tokens)]
    return [start, *(piece for pieces in by_token for piece in pieces)], np.cumsum(list(map(len, by_token)))


@cache
def _pieces_of(model: LanguageModel, text: str) -> list[int]:
    return model.tokenizer.encode(text, add_special_tokens=False)


@cache
def _lower_layers(model: LanguageModel) -> nn.Module:
    return _lower_part(model.model.base_model, model.config.num_hidden_layers)


def _lower_part(module: Any, blocks: int) -> Any:
    """The same weights, less the blocks whose work would be thrown away, however deep their list lies."""
    if isinstance(module, nn.ModuleList):
        return module[: round(DEPTH * blocks)] if len(module) == blocks else module
    lower = copy.copy(module)
    lower._modules = {
        key: None if part is None else _lower_part(part, blocks) for key, part in module._modules.items()
    }
    return lower

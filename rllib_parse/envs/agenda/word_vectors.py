"""The vector that a frozen language model gives each token of a sentence: a middle layer's hidden state."""

import json
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.data.tokens import as_written
from rllib_parse.envs.agenda.language_model import ForwardOutput, LanguageModel
from rllib_parse.nn.pretrained import lower_layers, pretrained_digest
from rllib_parse.utils.cache import disk_cached
from rllib_parse.utils.progress import tracked

BATCH = 48  # The sentences in one forward pass over a corpus.
SHARD = 20 * BATCH  # The sentences in one entry of the disk cache.


class Encoding(NamedTuple):
    """A sentence as the language model's pieces."""

    pieces: list[int]  # The first one starts the text.
    token_ends: np.ndarray  # [tokens]: the position of each token's last piece.


def word_vectors(model: LanguageModel, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """Returns each sentence's vectors, [tokens, size] in float16.

    Not even the rounding of a token's vector depends on later tokens or on the other sentences.
    """
    encodings = [encode_tokens(model, tokens) for tokens in sentences]
    layers = _lower_layers(model)

    def forward(pieces: Tensor, count: int, **cache_options: object) -> ForwardOutput:
        return layers(pieces, **cache_options)

    texts = [encoding.pieces for encoding in encodings]
    hidden_states: list[list[Tensor]] = [[] for _ in sentences]
    for index, _, outputs in model.run(forward, texts, prefix_length=1):
        hidden_states[index].append(outputs.half())
    return [
        torch.cat(parts)[encoding.token_ends].numpy()
        for parts, encoding in zip(hidden_states, encodings, strict=True)
    ]


def corpus_vectors(model: LanguageModel, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """Returns what `word_vectors` does, up to rounding, but faster, in larger batches.

    A real corpus takes minutes, so each shard is cached on disk as soon as it is done.
    """
    lengths = [len(encode_tokens(model, tokens).pieces) for tokens in sentences]
    by_length = sorted(range(len(sentences)), key=lengths.__getitem__)
    digest = pretrained_digest(model.tokenizer, model.model)
    vectors: dict[int, np.ndarray] = {}
    for start in tracked(range(0, len(by_length), SHARD), "Running the language model"):
        indices = by_length[start : start + SHARD]
        shard = [sentences[index] for index in indices]
        key = json.dumps([digest, shard])
        concatenated = disk_cached("vectors", __file__, key, partial(_shard_vectors, model, shard))
        boundaries = np.cumsum([len(tokens) for tokens in shard])[:-1]
        vectors.update(zip(indices, np.split(concatenated, boundaries), strict=True))
    return [vectors[index] for index in range(len(sentences))]


@torch.no_grad()
def _shard_vectors(model: LanguageModel, sentences: Sequence[Sequence[str]]) -> np.ndarray:
    """Returns the vectors of all the sentences' tokens, concatenated."""
    encodings = [encode_tokens(model, tokens) for tokens in sentences]
    # A sentence that is longer than the model's window needs several passes.
    long = [index for index, encoding in enumerate(encodings) if len(encoding.pieces) > model.window]
    vectors = dict(zip(long, word_vectors(model, [sentences[index] for index in long]), strict=True))
    short = [index for index in range(len(sentences)) if index not in vectors]
    for start in range(0, len(short), BATCH):
        batch = short[start : start + BATCH]
        rows = [torch.tensor(encodings[index].pieces) for index in batch]
        padded = nn.utils.rnn.pad_sequence(rows, batch_first=True)
        hidden_states = _lower_layers(model)(padded, use_cache=False)[0].half().numpy()
        for index, row in zip(batch, hidden_states, strict=True):
            vectors[index] = row[encodings[index].token_ends]
    return np.concatenate([vectors[index] for index in range(len(sentences))])


def encode_tokens(model: LanguageModel, tokens: Sequence[str]) -> Encoding:
    """Splits a sentence's tokens into the language model's pieces.

    Each token is encoded alone, so that `do` and `n't` have a vector each. Trained readers depend on this
    encoding, its first piece included.
    """
    candidates = (model.tokenizer.bos_token_id, model.tokenizer.eos_token_id, *model.prefix)
    start_piece = next(piece for piece in candidates if piece is not None)
    by_token = [_pieces_of(model, text) or [start_piece] for text in as_written(tokens)]
    return Encoding(
        pieces=[start_piece, *(piece for pieces in by_token for piece in pieces)],
        token_ends=np.cumsum([len(pieces) for pieces in by_token]),
    )


@cache
def _pieces_of(model: LanguageModel, text: str) -> list[int]:
    return model.tokenizer.encode(text, add_special_tokens=False)


@cache
def _lower_layers(model: LanguageModel) -> nn.Module:
    return lower_layers(model.model.base_model, model.config.num_hidden_layers)

"""The vector that a frozen text encoder gives each word of a sentence, as one byte for each dimension."""

import json
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import torch

from rllib_parse.data.tokens import as_written
from rllib_parse.nn.pretrained import lower_layers, pretrained, pretrained_digest
from rllib_parse.utils.cache import disk_cached
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked

BATCH = 32  # The sentences in one forward pass.
SHARD = 30 * BATCH  # The sentences in one entry of the disk cache.
MAX_PIECES = 256  # A longer sentence is read in windows of this many word pieces.
ZERO_CODE, CODES_PER_UNIT = 128, 24  # A value's byte is `ZERO_CODE + CODES_PER_UNIT * value`.


class WordEncoder:
    """A `transformers` encoder, such as RoBERTa, whose middle layer gives the words' vectors."""

    def __init__(self, name: str) -> None:
        # A checkpoint may lack the unused pooling layer, whose random weights would then change the digest.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self.tokenizer, self.model = pretrained(name, "AutoModel", "encoder")
        config = self.model.config
        if config.is_encoder_decoder or not self.tokenizer.is_fast:
            raise InputError(f"{name!r} is not a text encoder with a fast tokeniser, such as RoBERTa or BERT")
        self.size: int = config.hidden_size
        self.layers = lower_layers(self.model, config.num_hidden_layers)
        # RoBERTa keeps two of its positions for padding.
        self.window = min(MAX_PIECES, getattr(config, "max_position_embeddings", MAX_PIECES) - 2)

    def vectors(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """Returns each sentence's vectors, [words, size] uint8."""
        vectors: dict[int, np.ndarray] = {}
        by_length = sorted(range(len(sentences)), key=lambda index: sum(map(len, sentences[index])))
        for start in range(0, len(sentences), BATCH):
            batch = by_length[start : start + BATCH]
            vectors.update(zip(batch, self._encode([sentences[index] for index in batch]), strict=True))
        return [vectors[index] for index in range(len(sentences))]

    def corpus_vectors(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """Returns what `vectors` does. A treebank takes minutes, so each shard is cached on disk."""
        digest = pretrained_digest(self.tokenizer, self.model)
        vectors = []
        for start in tracked(range(0, len(sentences), SHARD), "Running the pretrained encoder"):
            shard = sentences[start : start + SHARD]
            vectors += disk_cached(
                "vectors", __file__, json.dumps([digest, shard]), partial(self.vectors, shard)
            )
        return vectors

    @torch.no_grad()
    def _encode(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """Reads each sentence as ordinary text, and sums the word pieces that overlap each word."""
        written = list(map(as_written, sentences))
        windows = self.tokenizer(
            ["".join(words) for words in written],
            truncation=True,
            max_length=self.window,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        rows = [torch.tensor(pieces, dtype=torch.int64) for pieces in windows["input_ids"]]
        pad = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
        padded = pad(rows, padding_value=self.tokenizer.pad_token_id or 0)
        hidden_states = self.layers(padded, attention_mask=pad(list(map(torch.ones_like, rows))))[0].numpy()

        sums = [np.zeros((len(words), self.size), np.float32) for words in written]
        for sentence, offsets, states in zip(
            windows["overflow_to_sample_mapping"], windows["offset_mapping"], hidden_states, strict=True
        ):
            word_ends = np.cumsum([len(word) for word in written[sentence]])
            word_starts = word_ends - [len(word.lstrip()) for word in written[sentence]]
            piece_starts, piece_ends = np.reshape(offsets, (-1, 2)).T
            overlaps = (piece_starts < word_ends[:, None]) & (piece_ends > word_starts[:, None])
            sums[sentence] += overlaps.astype(np.float32) @ states[: len(offsets)]
        return list(map(_quantised, sums))


def _quantised(vectors: np.ndarray) -> np.ndarray:
    """Scales each vector to a typical size of 1, and rounds it to bytes.

    A few of a transformer's dimensions are many times larger than the rest, so large values are compressed.
    """
    typical_size = np.abs(vectors).mean(1, keepdims=True) + 1e-6
    codes = ZERO_CODE + CODES_PER_UNIT * np.arcsinh(vectors / typical_size)
    return codes.round().clip(0, 255).astype(np.uint8)


load_encoder = cache(WordEncoder)

"""A frozen causal language model, for its word vectors and its surprisal."""

import copy
import json
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.corpora.tokens import straightened
from rllib_parse.utils.cache import remembered
from rllib_parse.utils.extras import pretrained
from rllib_parse.utils.progress import tracked

DEPTH = 7 / 12  # Syntax is clearest a little past the middle.
CHUNK, BATCH, WINDOW = 32, 48, 1024  # In pieces, sentences and pieces.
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


class LanguageModel:
    def __init__(self, name: str) -> None:
        self.name, (tokenizer, self.model) = name, pretrained(name, "AutoModelForCausalLM", "language model")
        self.start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        self._pieces = cache(lambda text: tokenizer.encode(text, add_special_tokens=False) or [self.start])
        self.window = min(WINDOW, getattr(self.model.config, "max_position_embeddings", WINDOW))
        # The same weights, less the blocks whose work would be thrown away.
        self.lower, count = copy.copy(self.model.base_model), self.model.config.num_hidden_layers
        self.lower._modules = {
            key: part[: round(DEPTH * count)] if isinstance(part, nn.ModuleList) else part
            for key, part in self.lower._modules.items()
        }

    def _encode(self, texts: Sequence[str]) -> tuple[list[int], np.ndarray]:
        """The pieces, after one that starts a text, and the place of that and of each text's last."""
        pieces = [[self.start], *map(self._pieces, texts)]
        return [one for own in pieces for one in own], np.cumsum(list(map(len, pieces))) - 1

    def _in_chunks(self, network: Callable, pieces: list[int]) -> Iterator[Tensor]:
        """[CHUNK, ...] at a time. All have one shape, so not even rounding depends on a later word."""
        past, begin = None, 0
        padded = torch.tensor([pieces + [self.start] * (-len(pieces) % CHUNK)])
        for first in range(0, len(pieces), CHUNK):
            if first + CHUNK - begin > self.window:
                begin = first - self.window // 2
                past = self.model.base_model(padded[:, begin:first], use_cache=True).cache
            output = network(padded[:, first : first + CHUNK], cache=past, use_cache=True)
            past = output.cache
            yield output[0][0]

    @torch.no_grad()
    def vectors(self, tokens: Sequence[str]) -> np.ndarray:
        """[tokens, size]"""
        pieces, ends = self._encode(as_written(tokens))
        return torch.cat(list(self._in_chunks(self.lower, pieces)))[ends[1:]].half().numpy()

    @torch.no_grad()
    def surprisals(self, words: Sequence[str]) -> list[float]:
        """By word of a text as it was typed, in bits, given the words before it."""
        pieces, ends = self._encode([" " * bool(place) + word for place, word in enumerate(words)])
        following = torch.tensor(pieces[1:] + [self.start] * CHUNK).split(CHUNK)
        nats = [
            nn.functional.cross_entropy(logits, wanted, reduction="none")
            for logits, wanted in zip(self._in_chunks(self.model, pieces), following, strict=False)
        ]
        return (np.diff(np.append(0, torch.cat(nats).double().cumsum(0))[ends]) / math.log(2)).tolist()

    @torch.no_grad()
    def corpus_vectors(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """As `vectors`, in batches. A real corpus takes minutes, so they are cached."""
        inputs = json.dumps([self.name, sentences])
        vectors = remembered("vectors", __file__, inputs, lambda: self._joined_vectors(sentences))
        return np.split(vectors, np.cumsum(list(map(len, sentences)))[:-1])

    def _joined_vectors(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        encoded = [self._encode(as_written(tokens)) for tokens in sentences]
        found = {n: self.vectors(sentences[n]) for n, one in enumerate(encoded) if len(one[0]) > self.window}
        order = sorted(set(range(len(sentences))) - found.keys(), key=lambda number: len(encoded[number][0]))
        for first in tracked(range(0, len(order), BATCH), "Running the language model"):
            batch = order[first : first + BATCH]
            pieces = nn.utils.rnn.pad_sequence([torch.tensor(encoded[one][0]) for one in batch], True)
            states = self.lower(pieces, use_cache=False)[0].half().numpy()
            found |= {number: own[encoded[number][1][1:]] for number, own in zip(batch, states, strict=True)}
        return np.concatenate([found[number] for number in range(len(sentences))])


@cache
def language_model(name: str) -> LanguageModel:
    return LanguageModel(name)

"""Trains the translator and the guessers.

The translator and the guessers. A batch's sources are of one length, so that nothing needs a mask.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from rllib_parse.envs.translation.alignment import Pair, alignments, covered, final_verbs, verbs_to_come
from rllib_parse.nn.fitting import fit

END, UNKNOWN = range(2)  # The first two of any list of words. The decoder also starts from `END`.
PADDING = -100  # What torch's losses skip.
DROPOUT, SMOOTHING = 0.25, 0.1
Carry = tuple[Tensor, Tensor]


def pieces_of(word: str) -> tuple[str, ...]:
    """German compounds are often new, and their ends are not."""
    return word, f" -{word[-2:]}", f" -{word[-5:]}" * (len(word) > 5), f" {word[:5]}-" * (len(word) > 5)


class Spelling:
    """Numbers the pieces of source words. One that it lacks is 0."""

    def __init__(self, pieces: Sequence[str]) -> None:
        numbers = {piece: number for number, piece in enumerate(pieces, 1)}
        self.count = len(pieces) + 1
        self._of_word = cache(lambda word: [numbers.get(piece, 0) for piece in pieces_of(word.lower())])

    def __call__(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        """[sentences, words, pieces]"""
        return torch.tensor([list(map(self._of_word, words)) for words in sentences])


def _embedding(count: int, size: int, scale: float) -> nn.Embedding:
    table = nn.Embedding(count, size)
    nn.init.normal_(table.weight, std=scale)
    return table


class Translator(nn.Module):
    """An LSTM encoder and decoder with attention, as in Luong, Pham and Manning (2015)."""

    def __init__(self, pieces: int, words: int, size: int) -> None:
        super().__init__()
        narrow = 3 * size // 4
        self.pieces, self.words = _embedding(pieces, narrow, 0.1), _embedding(words, narrow, 0.1)
        self.encoder = nn.LSTM(narrow, size // 2, batch_first=True, bidirectional=True)
        self.shortcut, self.encoded = nn.Linear(narrow, size), nn.LayerNorm(size)
        self.decoder = nn.LSTM(narrow, size, batch_first=True)
        self.query, self.combine = nn.Linear(size, size), nn.Linear(2 * size, narrow)
        self.combined, self.bias = nn.LayerNorm(narrow), nn.Parameter(torch.zeros(words))

    def encode(self, source: Tensor) -> tuple[Tensor, Carry]:
        """What the decoder attends to, [batch, words, size], and what it starts from."""
        vectors = functional.dropout(3 * self.pieces(source).sum(2), DROPOUT, self.training)
        states, last = self.encoder(vectors)
        hidden, cell = (one.transpose(0, 1).flatten(1)[None] for one in last)
        return self.encoded(states + 0.3 * self.shortcut(vectors)), (hidden, cell)

    def decode(self, memory: Tensor, carry: Carry, said: Tensor) -> tuple[Tensor, Carry]:
        """A vector for the word after each of `said` [batch, words]."""
        states, carry = self.decoder(functional.dropout(5 * self.words(said), DROPOUT, self.training), carry)
        focus = (self.query(states) @ memory.mT * 2 / memory.shape[2] ** 0.5).softmax(2)
        both = functional.dropout(torch.cat([2 * states, focus @ memory], 2), DROPOUT, self.training)
        return functional.dropout(
            self.combined(functional.gelu(self.combine(both))), DROPOUT, self.training
        ), carry

    def logits(self, vectors: Tensor) -> Tensor:
        return functional.linear(vectors, self.words.weight, self.bias)

    def loss(self, source: Tensor, target: Tensor) -> Tensor:
        """`target` [batch, words] ends each row with `END`, and then `PADDING`."""
        vectors, _ = self.decode(*self.encode(source), functional.pad(target[:, :-1].clamp(min=END), (1, 0)))
        is_real = target != PADDING
        return functional.cross_entropy(
            self.logits(vectors[is_real]), target[is_real], label_smoothing=SMOOTHING
        )

    @torch.no_grad()
    def translate(self, source: Tensor, said: Sequence[int] = ()) -> list[list[tuple[int, float]]]:
        """Greedily, each word and its probability. Every translation is made to begin with `said`."""
        (memory, carry), rows = self.encode(source), torch.arange(len(source))
        found: list[list[tuple[int, float]]] = [[] for _ in rows]
        last = torch.tensor([END, *said]).expand(len(source), -1)
        for _ in range(2 * source.shape[1] + 4 - len(said)):
            vectors, carry = self.decode(memory, carry, last)
            chances = self.logits(vectors[:, -1]).softmax(1)
            chances[:, UNKNOWN] = 0
            chance, word = chances.max(1)
            if not len(going := (word != END).nonzero()[:, 0]):
                break
            rows, memory, last = rows[going], memory[going], word[going, None]
            carry = carry[0][:, going], carry[1][:, going]
            for row, *own in zip(rows.tolist(), word[going].tolist(), chance[going].tolist(), strict=True):
                found[row].append(tuple(own))
        return found


class Guesser(nn.Module):
    """One LSTM over the words read, with a head for the next word and a head for the clause's final verb."""

    def __init__(self, pieces: int, words: int, verbs: int, size: int) -> None:
        super().__init__()
        self.pieces, self.reader = (
            _embedding(pieces, size // 2, 0.1),
            nn.LSTM(size // 2, size, batch_first=True),
        )
        self.next_word, self.verb = nn.Linear(size, words), nn.Linear(size, verbs)

    def forward(self, source: Tensor) -> Tensor:
        states, _ = self.reader(
            functional.dropout(3 * self.pieces(source).sum(2), DROPOUT / 2, self.training)
        )
        return functional.dropout(2 * states, DROPOUT / 2, self.training)

    def loss(self, source: Tensor, following: Tensor, verbs: Tensor) -> Tensor:
        """`following` and `verbs` are [batch, words]. Where no verb is to come, it is `END`."""
        states = self(source).flatten(0, 1)
        next_loss = functional.cross_entropy(self.next_word(states), following.flatten())
        return next_loss + functional.cross_entropy(self.verb(states), verbs.flatten())

    @torch.no_grad()
    def guess(self, source: Tensor) -> list[list[tuple[int, float]]]:
        """For each source, the likeliest next word and verb, with their probabilities. `END` is no guess."""
        states, guesses = self(source)[:, -1], []
        for head in (self.next_word, self.verb):
            chances = head(states).softmax(1)
            chances[:, UNKNOWN] = 0
            chances[:, END] *= chances[:, END] > 0.5
            chance, word = chances.max(1)
            guesses.append(zip(word.tolist(), chance.tolist(), strict=True))
        return [list(both) for both in zip(*guesses, strict=True)]


RESERVED = ["", "<unknown word>"]  # `END` and `UNKNOWN`.
PREFIX_SHARE, RATE, MOST_WORDS, MOST_GUESSES = 0.4, 4e-3, 16_000, 2000


def _common(words: Iterable[str], least: int, most: int) -> list[str]:
    return [word for word, count in Counter(words).most_common(most) if word and count >= least]


def vocabularies(pairs: Sequence[Pair]) -> dict[str, Any]:
    """The networks' lists of words, and their size."""
    sources = [word for source, _ in pairs for word in source]
    is_large = len(pairs) > 2000
    least = 3 if is_large else 1
    return {
        "size": 256 if is_large else 64,
        "pieces": _common((piece for word in sources for piece in pieces_of(word)), least, 3 * MOST_WORDS),
        "targets": RESERVED + _common((word for _, target in pairs for word in target), least, MOST_WORDS),
        "next_words": RESERVED + _common(sources, least, MOST_GUESSES),
        "verbs": RESERVED + final_verbs(source for source, _ in pairs),
    }


def _numbering(words: Sequence[str]) -> Callable[[Iterable[str]], list[int]]:
    numbers = {word: number for number, word in enumerate(words)}
    return lambda text: [numbers.get(word, UNKNOWN) for word in text]


def fit_translator(
    network: Translator,
    spelling: Spelling,
    targets: Sequence[str],
    pairs: Sequence[Pair],
    epochs: int,
    saved: Path,
) -> None:
    """In each epoch some sources are cut short, and their targets to what the rest accounts for."""
    stream, numbers_of, aligned = random.Random(0), _numbering(targets), alignments(pairs)

    def items() -> Iterator[tuple[Sequence[str], Tensor]]:
        for (source, target), alignment in zip(pairs, aligned, strict=True):
            if stream.random() < PREFIX_SHARE and (read := stream.randrange(1, len(source) + 1)) < len(
                source
            ):
                source, target = source[:read], target[: covered(alignment, read)]
            yield source, torch.tensor([*numbers_of(target), END])

    def loss(sources: Sequence[Sequence[str]], said: list[Tensor]) -> Tensor:
        return network.loss(spelling(sources), pad_sequence(said, batch_first=True, padding_value=PADDING))

    fit(network, items, loss, epochs, RATE, "Training the translator", saved)


def fit_guesser(
    network: Guesser,
    spelling: Spelling,
    lists: dict[str, Any],
    sources: Sequence[Sequence[str]],
    epochs: int,
    saved: Path,
) -> None:
    words_of, verbs_of, verbs = (
        _numbering(lists["next_words"]),
        _numbering(lists["verbs"]),
        frozenset(lists["verbs"]),
    )
    items = [(one, [*words_of(one[1:]), END], verbs_of(verbs_to_come(one, verbs))) for one in sources]

    def loss(sources: Sequence[Sequence[str]], *answers: list[list[int]]) -> Tensor:
        return network.loss(spelling(sources), *map(torch.tensor, answers))

    fit(network, lambda: items, loss, epochs, RATE, "Training the guessers", saved)

"""Trains the translator and the guessers."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rllib_parse.families.translation.parts.alignment import Pair, alignments, covered
from rllib_parse.families.translation.parts.networks import (
    END,
    PADDING,
    UNKNOWN,
    Guesser,
    Spelling,
    Translator,
    pieces_of,
)
from rllib_parse.families.translation.parts.verbs import final_verbs, verbs_to_come
from rllib_parse.models.fitting import fit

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

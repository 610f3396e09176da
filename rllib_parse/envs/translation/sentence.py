"""One sentence's rules: what an action says, what that earns, and the most that could be earned."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from rllib_parse.envs.translation import optimum
from rllib_parse.envs.translation.corpus import Words
from rllib_parse.envs.translation.options import TranslationOptions
from rllib_parse.envs.translation.scores import tallies_of
from rllib_parse.envs.translation.table import COMMIT, NEXT_WORD, VERB, WAIT, Offer
from rllib_parse.utils.compiled import NONE

STATES_KEPT = 200_000  # Agents return to the same few states of a sentence.
GUESSES = {"both": (NEXT_WORD, VERB), "next-word": (NEXT_WORD,), "verb": (VERB,), "none": ()}


def extended(said: Words, translation: Words) -> Words:
    """Nothing is taken back: a translation adds only its words past the end of what has been said."""
    return said + translation[len(said) :]


def licensed(offers: Iterable[Offer], options: TranslationOptions) -> list[Offer]:
    return [Offer(WAIT), *(one for one in offers if one.action in (COMMIT, *GUESSES[options.guesses]))]


class Source:
    """A step is a word. `offers` has each step's choices, and an empty source has one step, with no word."""

    def __init__(
        self, words: Words, reference: Words, offers: Iterable[Iterable[Offer]], options: TranslationOptions
    ) -> None:
        self.words, self.reference, self.options = words, reference, options
        self.offers = [licensed(own, options) for own in offers] or [licensed([Offer(COMMIT)], options)]
        self._numbers = {word: number for number, word in enumerate(dict.fromkeys(reference), 1)}
        self._grams = optimum.grams_of([self._numbers[word] for word in reference])

    @property
    def whole(self) -> Words:
        """The translation of all the words."""
        return self.offers[-1][COMMIT].words

    def said_after(self, choices: Sequence[int]) -> Words:
        """After the last word, the rest is said."""
        return _said_after(self, tuple(choices))

    def outputs(self, choices: Sequence[int]) -> list[Words]:
        """By step."""
        return [self.said_after(choices[: step + 1]) for step in range(len(choices))]

    def reward(self, step: int, said: Words) -> float:
        share = 1 / len(self.offers) + self.options.final_weight * (step == len(self.offers) - 1)
        return share * _bleu(self, said)

    def tallies(self, outputs: Sequence[Words]) -> dict[str, float]:
        lengths = [len(one) for one in ((), *outputs)]
        delays = np.arange(1, len(lengths)).repeat(np.diff(lengths)).tolist()
        return tallies_of(outputs[-1] if outputs else (), delays, len(self.words), self.reference)

    def best_returns(self, step: int, said: Words) -> tuple[np.ndarray, bool]:
        """[choices]: the most that each can earn from this step on. Also whether that is exact."""
        weight, most = self.options.final_weight, self.options.max_states
        returns, is_exact = optimum.best_returns(
            self._grams, *self._texts, self._encoded(said), step, weight, most
        )
        return returns[: len(self.offers[step])], is_exact

    @cached_property
    def best(self) -> tuple[float, bool]:
        returns, is_exact = self.best_returns(0, ())
        return float(returns.max()), is_exact

    def _encoded(self, words: Words) -> np.ndarray:
        return np.array([self._numbers.get(word, 0) for word in words], np.int16)

    @cached_property
    def _texts(self) -> tuple[np.ndarray, np.ndarray]:
        lengths = np.full((len(self.offers), 1 + VERB), NONE)
        texts = np.zeros(
            (*lengths.shape, max(len(one.words) for own in self.offers for one in own)), np.int16
        )
        for step, offers in enumerate(self.offers):
            for choice, offer in enumerate(offers):
                lengths[step, choice] = len(offer.words)
                texts[step, choice, : len(offer.words)] = self._encoded(offer.words)
        return texts, lengths


@lru_cache(STATES_KEPT)
def _said_after(source: Source, choices: tuple[int, ...]) -> Words:
    if not choices:
        return ()
    said = extended(_said_after(source, choices[:-1]), source.offers[len(choices) - 1][choices[-1]].words)
    return extended(said, source.whole) if len(choices) == len(source.offers) else said


@lru_cache(STATES_KEPT)
def _bleu(source: Source, said: Words) -> float:
    return optimum.bleu(source._grams, source._encoded(said))

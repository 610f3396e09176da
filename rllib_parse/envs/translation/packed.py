"""Translation episodes: the rules of one, and the packed environment that runs many."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np

from rllib_parse.core.plain_env import PlainEnv, View
from rllib_parse.core.protocol import Sentence
from rllib_parse.envs.translation import optimum
from rllib_parse.envs.translation.corpus import Words, tokens_of
from rllib_parse.envs.translation.options import TranslationOptions
from rllib_parse.envs.translation.scores import sentence_tallies
from rllib_parse.envs.translation.table import (
    ACTIONS,
    COMMIT,
    NEXT_WORD,
    VERB,
    WAIT,
    Offer,
    compute_offers,
    decode_offer_table,
    prefixes_of,
)
from rllib_parse.envs.translation.task import TranslationTask
from rllib_parse.envs.translation.view import COLUMNS, ENDED, build_view
from rllib_parse.utils.compiled import NONE

STATE_CACHE_SIZE = 200_000  # Caching pays, since agents keep returning to the same few states of a sentence.
GUESS_ACTIONS = {"both": (NEXT_WORD, VERB), "next-word": (NEXT_WORD,), "verb": (VERB,), "none": ()}
# Many sequences of choices lead to the same step and the same output, so views and costs are cached by those.


def extend_output(output: Words, translation: Words) -> Words:
    """Appends the words of `translation` that lie past the end of `output`, which is never revised."""
    return output + translation[len(output) :]


def legal_offers(offers: Iterable[Offer], options: TranslationOptions) -> list[Offer]:
    """Returns WAIT, followed by the offers that `options.guesses` allows."""
    allowed = (COMMIT, *GUESS_ACTIONS[options.guesses])
    return [Offer(WAIT), *(offer for offer in offers if offer.action in allowed)]


class Source:
    """A source sentence with its reference and its precomputed offers, ready to be played.

    Each step reads one word. An empty source has a single step, with no word. `offers[step]` lists the legal
    actions of a step, and a choice is an index into that list.
    """

    def __init__(
        self, words: Words, reference: Words, offers: Iterable[Iterable[Offer]], options: TranslationOptions
    ) -> None:
        self.words = words
        self.reference = reference
        self.options = options
        offers_by_step = list(offers) or [[Offer(COMMIT)]]
        self.offers = [legal_offers(step_offers, options) for step_offers in offers_by_step]
        self._word_ids = {word: index for index, word in enumerate(dict.fromkeys(reference), 1)}
        self._reference_ngrams = optimum.build_ngram_trie([self._word_ids[word] for word in reference])

    @property
    def full_translation(self) -> Words:
        return self.offers[-1][COMMIT].words

    def output_after(self, choices: Sequence[int]) -> Words:
        """Returns the output after these choices. The last step completes it from the full translation."""
        return _cached_output(self, tuple(choices))

    def outputs(self, choices: Sequence[int]) -> list[Words]:
        """Returns the output after each step."""
        return [self.output_after(choices[: step + 1]) for step in range(len(choices))]

    def reward(self, step: int, output: Words) -> float:
        """Returns the output's BLEU, weighted by 1 / steps, plus `final_weight` at the last step."""
        weight = 1 / len(self.offers)
        if step == len(self.offers) - 1:
            weight += self.options.final_weight
        return weight * _cached_bleu(self, output)

    def tallies(self, outputs: Sequence[Words]) -> dict[str, float]:
        """Returns the counts behind corpus BLEU and the latency metrics, from the output after each step."""
        words_added = np.diff([0, *map(len, outputs)])
        delays = np.arange(1, len(outputs) + 1).repeat(words_added).tolist()
        return sentence_tallies(outputs[-1] if outputs else (), delays, len(self.words), self.reference)

    def best_returns(self, step: int, output: Words) -> tuple[np.ndarray, bool]:
        """Returns the best return from `step` on after each choice, [choices], and whether it is exact."""
        returns, is_exact = optimum.best_returns(
            self._reference_ngrams,
            self._hypotheses,
            self._encode(output),
            step,
            self.options.final_weight,
            self.options.max_states,
        )
        return returns[: len(self.offers[step])], is_exact

    @cached_property
    def best(self) -> tuple[float, bool]:
        """The episode's optimal return, and whether it is exact."""
        returns, is_exact = self.best_returns(0, ())
        return float(returns.max()), is_exact

    def _encode(self, words: Words) -> np.ndarray:
        return np.array([self._word_ids.get(word, 0) for word in words], np.int16)

    @cached_property
    def _hypotheses(self) -> optimum.Hypotheses:
        max_length = max(len(offer.words) for offers in self.offers for offer in offers)
        lengths = np.full((len(self.offers), len(ACTIONS)), NONE)
        words = np.zeros((*lengths.shape, max_length), np.int16)
        for step, offers in enumerate(self.offers):
            for choice, offer in enumerate(offers):
                lengths[step, choice] = len(offer.words)
                words[step, choice, : len(offer.words)] = self._encode(offer.words)
        return optimum.Hypotheses(words, lengths)


@lru_cache(STATE_CACHE_SIZE)
def _cached_output(source: Source, choices: tuple[int, ...]) -> Words:
    if not choices:
        return ()
    offer = source.offers[len(choices) - 1][choices[-1]]
    output = extend_output(_cached_output(source, choices[:-1]), offer.words)
    return extend_output(output, source.full_translation) if len(choices) == len(source.offers) else output


@lru_cache(STATE_CACHE_SIZE)
def _cached_bleu(source: Source, output: Words) -> float:
    return optimum.bleu(source._reference_ngrams, source._encode(output))


@lru_cache(STATE_CACHE_SIZE)
def _view(source: Source, step: int, said: Words) -> View:
    previous_offers = source.offers[step - 1] if step else ()
    return build_view(source.words[: step + 1], said, source.offers[step], previous_offers)


@lru_cache(STATE_CACHE_SIZE)
def _costs(source: Source, step: int, said: Words) -> list[float]:
    returns, _ = source.best_returns(step, said)
    return (returns.max() - returns).round(9).tolist()  # Floating-point error must not break a tie.


class PackedTranslationEnv(PlainEnv[Source]):
    """Runs many translation episodes, each in a numbered slot. `PlainEnv` documents the methods.

    The keywords are `task` or those of `TranslationTaskOptions`, and those of `TranslationOptions`.
    """

    task_class = TranslationTask
    columns = COLUMNS
    task: TranslationTask
    options: TranslationOptions  # type: ignore[assignment]

    def _prepare(self, example: int) -> Source:
        pair = self.task.examples[example]
        return Source(pair.words, pair.reference, decode_offer_table(pair.table), self.options)

    def _prepare_sentence(self, sentence: Sentence) -> Source:
        """Translates each prefix of a user's sentence. It has no reference, so its episode earns nothing."""
        words = tokens_of(sentence if isinstance(sentence, str) else " ".join(sentence))
        self.options.check_length(len(words))
        offers_by_prefix = compute_offers(self.task.parts, prefixes_of(words))
        return Source(words, (), [offers_by_prefix[prefix] for prefix in prefixes_of(words)], self.options)

    def view(self, example: Source, choices: Sequence[int]) -> View:
        if len(choices) == len(example.offers):
            return ENDED
        return _view(example, len(choices), example.output_after(choices))

    def reward(self, example: Source, choices: Sequence[int]) -> float:
        return example.reward(len(choices) - 1, example.output_after(choices))

    def costs(self, example: Source, choices: Sequence[int]) -> list[float]:
        return _costs(example, len(choices), example.output_after(choices))

    def optimal_return(self, example: Source) -> float:
        optimal_return, _ = example.best
        return optimal_return

    def tallies(self, example: Source, choices: Sequence[int]) -> Mapping[str, float]:
        """Counts the statistics of BLEU and latency, and the guesses that made the agent say something."""
        outputs = example.outputs(choices)
        taken = [offers[choice] for offers, choice in zip(example.offers, choices, strict=False)]
        speaking_actions = [
            offer.action
            for offer, said_before in zip(taken, [(), *outputs], strict=False)
            if len(offer.words) > len(said_before)
        ]
        _, is_optimum_exact = example.best
        return example.tallies(outputs) | {
            "inexact_optima": int(not is_optimum_exact),
            "next_word_guesses": speaking_actions.count(NEXT_WORD),
            "verb_guesses": speaking_actions.count(VERB),
        }

    def output(self, example: Source, choices: Sequence[int]) -> str:
        return " ".join(example.output_after(choices))

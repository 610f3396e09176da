"""The packed environment of simultaneous translation, a `PlainEnv` with one step for each source word."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from rllib_parse.core.plain_env import PlainEnv, View
from rllib_parse.core.protocol import Sentence
from rllib_parse.envs.translation.corpus import Words, tokens_of
from rllib_parse.envs.translation.options import TranslationOptions
from rllib_parse.envs.translation.sentence import STATE_CACHE_SIZE, Source
from rllib_parse.envs.translation.table import (
    NEXT_WORD,
    VERB,
    compute_offers,
    decode_offer_table,
    prefixes_of,
)
from rllib_parse.envs.translation.task import TranslationTask
from rllib_parse.envs.translation.view import COLUMNS, ENDED, build_view


# Many sequences of choices lead to the same step and the same output, so views and costs are cached by those.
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

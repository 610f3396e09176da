"""Translation episodes behind the packed protocol."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from rllib_parse.core.plain_env import PlainEnv, View
from rllib_parse.core.protocol import OWN_SENTENCE, Sentence
from rllib_parse.envs.translation.corpus import Words, tokens_of
from rllib_parse.envs.translation.options import TranslationOptions
from rllib_parse.envs.translation.sentence import STATES_KEPT, Source
from rllib_parse.envs.translation.table import NEXT_WORD, VERB, offers_after, offers_in, prefixes_of
from rllib_parse.envs.translation.task import TranslationTask
from rllib_parse.envs.translation.view import COLUMNS, ENDED, view_of


@lru_cache(STATES_KEPT)
def _view(source: Source, step: int, said: Words) -> View:
    return view_of(
        source.words[: step + 1], said, source.offers[step], source.offers[step - 1] if step else ()
    )


@lru_cache(STATES_KEPT)
def _costs(source: Source, step: int, said: Words) -> list[float]:
    returns, _ = source.best_returns(step, said)
    return (returns.max() - returns).round(9).tolist()  # Rounding must not break a tie.


class PackedTranslationEnv(PlainEnv[Source]):
    """The keywords are `task` or those of `TranslationTaskOptions`, and those of `TranslationOptions`."""

    task_class, columns = TranslationTask, COLUMNS
    task: TranslationTask
    options: TranslationOptions  # type: ignore[assignment]

    def _prepare(self, example: int) -> Source:
        pair = self.task.examples[example]
        return Source(pair.words, pair.reference, offers_in(pair.table), self.options)

    def reset_to_sentence(self, slot: int, sentence: Sentence) -> None:
        """It has no reference, so nothing is earned."""
        words = tokens_of(sentence if isinstance(sentence, str) else " ".join(sentence))
        self.options.check_length(len(words))
        offers = offers_after(self.task.parts, prefixes_of(words))
        self._start(
            slot, OWN_SENTENCE, Source(words, (), map(offers.__getitem__, prefixes_of(words)), self.options)
        )

    def view(self, example: Source, choices: Sequence[int]) -> View:
        if len(choices) == len(example.offers):
            return ENDED
        return _view(example, len(choices), example.said_after(choices))

    def reward(self, example: Source, choices: Sequence[int]) -> float:
        return example.reward(len(choices) - 1, example.said_after(choices))

    def costs(self, example: Source, choices: Sequence[int]) -> list[float]:
        return _costs(example, len(choices), example.said_after(choices))

    def optimal_return(self, example: Source) -> float:
        return example.best[0]

    def tallies(self, example: Source, choices: Sequence[int]) -> Mapping[str, float]:
        """A guess counts if it made the agent say something."""
        outputs = example.outputs(choices)
        taken = (offers[choice] for offers, choice in zip(example.offers, choices, strict=False))
        actions = [
            one.action for one, said in zip(taken, [(), *outputs], strict=False) if len(one.words) > len(said)
        ]
        return example.tallies(outputs) | {
            "inexact_optima": int(not example.best[1]),
            "next_word_guesses": actions.count(NEXT_WORD),
            "verb_guesses": actions.count(VERB),
        }

    def output(self, example: Source, choices: Sequence[int]) -> str:
        return " ".join(example.said_after(choices))

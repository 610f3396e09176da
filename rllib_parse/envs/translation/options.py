"""The options of the simultaneous translation environment."""

from typing import Literal

from rllib_parse.core.common_options import SharedEpisodeOptions
from rllib_parse.core.options import option
from rllib_parse.core.splits import CorpusOptions

MAX_WORDS = 200  # Every prefix is translated, so a sentence's cost is quadratic in its length.


class TranslationTaskOptions(CorpusOptions):
    """The parallel corpus, and the translator and guesser that are trained on it."""

    corpus: tuple[str, ...] = option(
        ("sample",), "multi30k, sample, or twice: a file of sources, and then one of their translations."
    )
    translator: str | None = option(
        None, "A transformers model's name or folder, or module:object. By default, one is trained."
    )
    translator_prompt: str = option(
        "",
        "Text to put before each source, as T5 needs.",
        idle=lambda options: not options.translator and "without --translator",
    )
    translator_epochs: int = option(
        8, "Passes over the train pairs, and half as many for the guessers.", ge=1
    )
    agent_pairs: int = option(
        4000, "Train pairs that only the agent learns from, up to a third of all.", ge=1
    )


class TranslationOptions(SharedEpisodeOptions):
    """The actions, the reward and the oracle of a translation episode."""

    final_weight: float = option(1.0, "The weight of the final BLEU. Less makes an agent speak sooner.", ge=0)
    guesses: Literal["both", "next-word", "verb", "none"] = option("both", "The guesses that are on offer.")
    max_states: int = option(
        500, "Past this many outputs at a word, the oracle keeps the best.", ge=1, le=100_000
    )
    max_sentence: int = option(MAX_WORDS, "Refuse a sentence with more words.", ge=1, le=MAX_WORDS)

"""Precomputes what each action would output after each source prefix, so that a step is a table look-up."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from rllib_parse.envs.translation.corpus import Words, tokens_of
from rllib_parse.utils.cache import disk_cached
from rllib_parse.utils.progress import tracked

if TYPE_CHECKING:
    from rllib_parse.envs.translation.translator import TranslationModels

WAIT, COMMIT, NEXT_WORD, VERB = range(4)
ACTIONS = ("wait", "commit", "next word", "verb")
BATCH_WORDS = 3000  # The source words in a batch for the built-in networks.
EXTERNAL_BATCH_WORDS = 300

OutputT = TypeVar("OutputT")
Hypothesis = tuple[Words, list[int]]  # A translation, and the probability of each of its words in percent.


class Offer(NamedTuple):
    """An action that is available after a source prefix, with the translation that it would commit to."""

    action: int
    guess: str = ""  # The predicted word that NEXT_WORD or VERB appends to the prefix before translating it.
    confidence: int = 0  # The probability of the guess, in percent.
    words: Words = ()  # The translation.
    word_confidences: Sequence[int] = ()  # In percent. An external translator's are all 100.


def prefixes_of(words: Words) -> list[Words]:
    """Returns the non-empty prefixes of `words`, from the shortest to the whole."""
    return [words[:read] for read in range(1, len(words) + 1)]


def compute_offers(parts: "TranslationModels", prefixes: Iterable[Words]) -> dict[Words, list[Offer]]:
    """Runs the guesser and the translator, and returns each prefix's offers for all the actions but WAIT."""
    untranslated = _map_in_batches(partial(_guess, parts), prefixes, BATCH_WORDS, "Guessing")
    sources = (_with_guess(prefix, offer) for prefix, offers in untranslated.items() for offer in offers)
    if parts.outside:
        translate, batch_words = _translate_external, EXTERNAL_BATCH_WORDS
    else:
        translate, batch_words = _translate_built_in, BATCH_WORDS
    hypotheses = _map_in_batches(partial(translate, parts), sources, batch_words, "Translating prefixes")
    return {
        prefix: [
            Offer(offer.action, offer.guess, offer.confidence, *hypotheses[_with_guess(prefix, offer)])
            for offer in offers
        ]
        for prefix, offers in untranslated.items()
    }


def _with_guess(prefix: Words, offer: Offer) -> Words:
    return (*prefix, offer.guess) if offer.guess else prefix


def _percent(probability: float) -> int:
    return round(100 * probability)


def _map_in_batches(
    function: Callable[[list[Words]], list[OutputT]],
    sources: Iterable[Words],
    batch_words: int,
    description: str,
) -> dict[Words, OutputT]:
    """Applies `function` to batches of the distinct sources. A batch's sources have the same length."""
    from rllib_parse.nn.fitting import batches_by_length

    rows = [(source,) for source in dict.fromkeys(sources)]
    batches = [[source for (source,) in batch] for batch in batches_by_length(rows, batch_words)]
    outputs: dict[Words, OutputT] = {}
    for batch in tracked(batches, description):
        outputs.update(zip(batch, function(batch), strict=True))
    return outputs


def _guess(parts: "TranslationModels", prefixes: list[Words]) -> list[list[Offer]]:
    """Returns each prefix's offers, not yet translated. One that seems complete has only COMMIT."""
    offers_by_prefix = []
    for (word, word_prob), (verb, verb_prob) in parts.networks.guesser.guess(parts.spelling(prefixes)):
        offers = [Offer(COMMIT)]
        if word:  # Id 0 stands for no guess.
            offers.append(Offer(NEXT_WORD, parts.lists["next_words"][word], _percent(word_prob)))
            if verb:
                offers.append(Offer(VERB, parts.lists["verbs"][verb], _percent(verb_prob)))
        offers_by_prefix.append(offers)
    return offers_by_prefix


def _translate_built_in(parts: "TranslationModels", sources: list[Words]) -> list[Hypothesis]:
    targets = parts.lists["targets"]
    return [
        (tuple(targets[word] for word, _ in predictions), [_percent(prob) for _, prob in predictions])
        for predictions in parts.networks.translator.translate(parts.spelling(sources))
    ]


def _translate_external(parts: "TranslationModels", sources: list[Words]) -> list[Hypothesis]:
    from rllib_parse.envs.translation.translator import load_external_translator

    translate = load_external_translator(str(parts.outside))
    texts = translate([parts.prompt + " ".join(source) for source in sources])
    translations = [tokens_of(text.lower()) for text in texts]
    return [(words, [100] * len(words)) for words in translations]


def build_offer_tables(parts: "TranslationModels", sources: Sequence[Words]) -> list[str]:
    """Returns each source's offers after every word, as a JSON string that `decode_offer_table` reads.

    One string is far quicker to store, and to send to workers, than its many small lists.
    """

    def compute() -> list[str]:
        offers = compute_offers(parts, (prefix for source in sources for prefix in prefixes_of(source)))
        return [_encode_offer_table(offers[prefix] for prefix in prefixes_of(source)) for source in sources]

    if parts.outside:  # An external translator may change while keeping its name, so it is not cached here.
        return compute()
    return disk_cached("translations", __file__, json.dumps([parts.to_json(), sources]), compute)


def _encode_offer_table(offers_by_step: Iterable[list[Offer]]) -> str:
    rows = [
        [
            [offer.action, offer.guess, offer.confidence, " ".join(offer.words), offer.word_confidences]
            for offer in offers
        ]
        for offers in offers_by_step
    ]
    return json.dumps(rows, separators=(",", ":"), ensure_ascii=False)


def decode_offer_table(table: str) -> list[list[Offer]]:
    """Returns the offers after each source word, from one of the strings of `build_offer_tables`."""
    return [
        [
            Offer(action, guess, confidence, tuple(text.split()), word_confidences)
            for action, guess, confidence, text, word_confidences in row
        ]
        for row in json.loads(table)
    ]

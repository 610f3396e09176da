"""Runs the parts over every prefix of a corpus, so that a step is a look-up."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from rllib_parse.envs.translation.corpus import Words, tokens_of
from rllib_parse.utils.cache import remembered
from rllib_parse.utils.progress import tracked

if TYPE_CHECKING:
    from rllib_parse.envs.translation.translator import Parts

WAIT, COMMIT, NEXT_WORD, VERB = range(4)
ACTIONS = ("wait", "commit", "next word", "verb")
BATCH_WORDS, OUTSIDE_BATCH_WORDS = 3000, 300


class Offer(NamedTuple):
    """What one action would translate the source as."""

    action: int
    guess: str = ""
    confidence: int = 0  # In the guess, in percent.
    words: Words = ()
    sureness: Sequence[int] = ()  # The translator's in each word, in percent. A user's gives 100.


def prefixes_of(words: Words) -> list[Words]:
    return [words[:read] for read in range(1, len(words) + 1)]


def _percent(chance: float) -> int:
    return round(100 * chance)


def _in_batches(work: Callable[[list[Words]], list], sources: Iterable[Words], size: int, job: str) -> dict:
    from rllib_parse.nn.fitting import batches_of

    batches = [[one for (one,) in batch] for batch in batches_of(zip(dict.fromkeys(sources)), size)]
    return {one: own for batch in tracked(batches, job) for one, own in zip(batch, work(batch), strict=True)}


def translations(parts: "Parts", sources: Iterable[Words]) -> dict[Words, tuple[Words, list[int]]]:
    """By source, its translation and the sureness of each word."""
    from rllib_parse.envs.translation.translator import outside_translator

    def by_ours(batch: list[Words]) -> list:
        targets, found = parts.lists["targets"], parts.networks["translator"].translate(parts.spelling(batch))
        return [(tuple(targets[word] for word, _ in own), [_percent(p) for _, p in own]) for own in found]

    def by_theirs(batch: list[Words]) -> list:
        texts = outside_translator(str(parts.outside))([parts.prompt + " ".join(words) for words in batch])
        return [(words, [100] * len(words)) for words in (tokens_of(text.lower()) for text in texts)]

    work, size = (by_theirs, OUTSIDE_BATCH_WORDS) if parts.outside else (by_ours, BATCH_WORDS)
    return _in_batches(work, sources, size, "Translating prefixes")


def offers_after(parts: "Parts", prefixes: Iterable[Words]) -> dict[Words, list[Offer]]:
    """All but waiting. Where the sentence seems to have ended, no guess is on offer."""

    def guess(batch: list[Words]) -> list[list[Offer]]:
        found = []
        for (word, chance), (verb, verb_chance) in parts.networks["guesser"].guess(parts.spelling(batch)):
            next_word = Offer(NEXT_WORD, parts.lists["next_words"][word], _percent(chance))
            final_verb = Offer(VERB, parts.lists["verbs"][verb], _percent(verb_chance))
            found.append([Offer(COMMIT), next_word, final_verb][: 1 + bool(word) + bool(word and verb)])
        return found

    def source(prefix: Words, offer: Offer) -> Words:
        return (*prefix, offer.guess) if offer.guess else prefix

    bare = _in_batches(guess, prefixes, BATCH_WORDS, "Guessing")
    done = translations(parts, (source(prefix, offer) for prefix, own in bare.items() for offer in own))
    return {
        prefix: [Offer._make(offer[:3] + done[source(prefix, offer)]) for offer in own]
        for prefix, own in bare.items()
    }


def tables_of(parts: "Parts", sources: Sequence[Words]) -> list[str]:
    """One text for each source, which is far quicker to store and to send than its many small lists."""

    def written(offer: Offer) -> list[Any]:
        return [*offer[:3], " ".join(offer.words), offer.sureness]

    def compute() -> list[str]:
        offers = offers_after(parts, (prefix for words in sources for prefix in prefixes_of(words)))
        rows = ([list(map(written, offers[prefix])) for prefix in prefixes_of(words)] for words in sources)
        return [json.dumps(own, separators=(",", ":"), ensure_ascii=False) for own in rows]

    if parts.outside:  # It may change under its name.
        return compute()
    return remembered("translations", __file__, json.dumps([parts.to_json(), sources]), compute)


def offers_in(table: str) -> list[list[Offer]]:
    """By word of the source."""
    return [
        [Offer(action, guess, chance, tuple(text.split()), sure) for action, guess, chance, text, sure in row]
        for row in json.loads(table)
    ]

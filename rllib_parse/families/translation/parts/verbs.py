"""Finds the verbs that end German clauses, by rule, in text that has no tags."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence


def _any_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


CONJUNCTIONS = _any_of("als bevor da damit dass indem nachdem ob obwohl um weil wenn wie wo wobei während")
RELATIVES = _any_of("das dem den denen der deren dessen die was welche welcher welches")
AUXILIARIES = _any_of("haben hat kann können muss möchte soll werden will wird wollen wurde wurden")
ARTICLES = _any_of("am das dem den der des die ein eine einem einen einer eines im zur")
NOUN_SHARE = 0.08  # A word that follows an article more often than this is no verb.


def _clauses(words: Sequence[str]) -> Iterator[tuple[int, int]]:
    marks = [place for place, word in enumerate(words) if word in ",.;:!?"]
    for mark, stop in zip([-1, *marks], [*marks, len(words)], strict=True):
        if stop - mark > 2:
            yield mark + 1, stop


def _holds_its_verb_back(words: Sequence[str], start: int, stop: int) -> bool:
    is_relative = start > 0 and not RELATIVES.isdisjoint(words[start : start + 2])
    return is_relative or words[start] in CONJUNCTIONS or not AUXILIARIES.isdisjoint(words[start : stop - 1])


def final_verbs(sentences: Iterable[Sequence[str]]) -> list[str]:
    """The words that twice end such a clause, have a verb's ending, and seldom follow an article."""
    seen, as_noun, as_last = Counter[str](), Counter[str](), Counter[str]()
    for words in sentences:
        seen.update(words)
        # After a comma, the same words are pronouns.
        as_noun.update(
            c for a, b, c in zip(["", *words], words, words[1:], strict=False) if b in ARTICLES and a != ","
        )
        as_last.update(
            words[stop - 1] for start, stop in _clauses(words) if _holds_its_verb_back(words, start, stop)
        )
    return sorted(
        word
        for word, count in as_last.items()
        if count > 1
        and re.search("(t|[elr]n|ind|ann|tun)$", word)
        and as_noun[word] < NOUN_SHARE * seen[word]
    )


def verbs_to_come(words: Sequence[str], verbs: frozenset[str]) -> list[str]:
    """After each word, the verb that will end its clause, or "" if there is none still to come."""
    found = [""] * len(words)
    for start, stop in _clauses(words):
        if words[stop - 1] in verbs and _holds_its_verb_back(words, start, stop):
            found[start : stop - 1] = [words[stop - 1]] * (stop - 1 - start)
    return found

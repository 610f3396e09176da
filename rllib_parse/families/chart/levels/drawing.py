"""From a tier and an example's number to a grammar and a sentence."""

from functools import cache, lru_cache

import numpy as np

from rllib_parse.families.chart.grammar.grammar import Grammar, Rule
from rllib_parse.families.chart.grammar.tables import tables_of_rows
from rllib_parse.families.chart.levels.chance import new_stream
from rllib_parse.families.chart.levels.rules import draw_rules, rows_of
from rllib_parse.families.chart.levels.sentences import draw_sentence
from rllib_parse.families.chart.levels.tiers import SENTENCES, TIERS, Tier
from rllib_parse.utils.compiled import NONE, compiled

KEPT = 512  # Examples. Learners replay recent episodes, and any other is drawn again.
GRAMMAR = -1  # In place of a sentence's number, for the stream that draws the grammar.


@compiled
def _draw(tier: Tier, level: int, number: int) -> tuple[np.ndarray, np.ndarray, int, int, int]:
    stream = new_stream(tier.seed, level, GRAMMAR)
    while True:  # A grammar with too few of the tier's lengths gives way to the next.
        rules, weights, start, categories, words = draw_rules(stream, tier)
        own = new_stream(tier.seed, level, number)
        sentence = draw_sentence(own, rules, weights, start, categories, words, tier.length)
        if len(sentence):
            return rules, sentence, start, categories, words


@cache
def _names(letter: str, count: int) -> tuple[str, ...]:
    return tuple(f"{letter}{number}" for number in range(count))


@lru_cache(KEPT)
def drawn_example(tier: str, example: int) -> tuple[Grammar, tuple[str, ...]]:
    rules, sentence, start, categories, words = _draw(TIERS[tier], *divmod(example, SENTENCES))
    listed = zip(map(tuple, rules.tolist()), (rules != NONE).sum(1).tolist(), strict=True)
    grammar = Grammar(
        _names("C", categories),
        _names("w", words),
        tuple(Rule(row[0], row[1:size]) for row, size in listed),
        start,
    )
    vars(grammar).update(rows=(rows := rows_of(rules)), tables=tables_of_rows(rows, categories, start))
    return grammar, tuple(grammar.words[symbol - categories] for symbol in sentence.tolist())

"""From a tier and an example's number to a grammar and a sentence."""

from functools import cache, cached_property, lru_cache
from itertools import groupby

import numpy as np

from rllib_parse.families.chart.grammar.grammar import Grammar, Rule
from rllib_parse.families.chart.grammar.tables import tables_of_rows
from rllib_parse.families.chart.levels.chance import new_stream
from rllib_parse.families.chart.levels.rules import draw_rules, rows_of
from rllib_parse.families.chart.levels.sentences import draw_sentence
from rllib_parse.families.chart.levels.tiers import SENTENCES, TIERS, Tier
from rllib_parse.utils.compiled import compiled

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


class DrawnGrammar(Grammar):
    """Episodes read only its arrays, and a thousand `Rule`s take as long to make as ten steps."""

    @classmethod
    def of_rows(cls, rows: np.ndarray, categories: int, words: int, start: int) -> Grammar:
        drawn = object.__new__(cls)
        vars(drawn).update(categories=_names("C", categories), words=_names("w", words), start=start)
        vars(drawn).update(rows=rows, tables=tables_of_rows(rows, categories, start))
        return drawn

    @cached_property
    def rules(self) -> tuple[Rule, ...]:  # type: ignore[override]
        by_rule = groupby(self.rows.tolist(), lambda row: row[:2])
        return tuple(Rule(lhs, tuple(row[2] for row in rows)) for (_, lhs), rows in by_rule)


@lru_cache(KEPT)
def drawn_example(tier: str, example: int) -> tuple[Grammar, tuple[str, ...]]:
    rules, sentence, start, categories, words = _draw(TIERS[tier], *divmod(example, SENTENCES))
    grammar = DrawnGrammar.of_rows(rows_of(rules), categories, words, start)
    return grammar, tuple(grammar.words[symbol - categories] for symbol in sentence.tolist())

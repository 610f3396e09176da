"""From a tier and an example's number to a grammar and a sentence."""

from functools import cache, cached_property, lru_cache
from itertools import groupby
from typing import Any

import numba
import numpy as np

from rllib_parse.envs.chart.grammar.grammar import Grammar, Rule
from rllib_parse.envs.chart.grammar.tables import tables_of_rows
from rllib_parse.envs.chart.levels.chance import new_stream
from rllib_parse.envs.chart.levels.rules import draw_rules, rows_of
from rllib_parse.envs.chart.levels.sentences import draw_sentence
from rllib_parse.envs.chart.levels.tiers import SENTENCES, TIERS
from rllib_parse.utils.compiled import Record, jit

KEPT = 512  # Examples. Learners replay recent episodes, and any other is drawn again.
ALL_TIERS = tuple(TIERS.values())
GRAMMAR = -1  # In place of a sentence's number, for the stream that draws the grammar.


@jit
def _draw(place: int, level: int, number: int) -> tuple[np.ndarray, np.ndarray, int, int, int, Record]:
    """It takes the tier's place, since Numba is slower to take a `Tier` than to draw a grammar."""
    tier = ALL_TIERS[place]
    stream = new_stream(tier.seed, level, GRAMMAR)
    while True:  # A grammar with too few of the tier's lengths gives way to the next.
        rules, weights, start, categories, words = draw_rules(stream, tier)
        own = new_stream(tier.seed, level, number)
        sentence = draw_sentence(own, rules, weights, start, categories, words, tier.length)
        if len(sentence):
            rows = rows_of(rules)
            return (
                sentence,
                rows,
                categories,
                words,
                start,
                tables_of_rows(rows, categories, numba.int64(start)),
            )


@cache
def _names(letter: str, count: int) -> tuple[str, ...]:
    return tuple(f"{letter}{number}" for number in range(count))


@lru_cache(KEPT)
def _numbering(categories: int, words: int) -> dict[str, Any]:
    """What all grammars with so many symbols share."""
    bare = Grammar(_names("C", categories), _names("w", words), (), 0)
    return {name: getattr(bare, name) for name in ("categories", "words", "names", "word_numbers")}


class DrawnGrammar(Grammar):
    """Episodes read only its arrays, and a thousand `Rule`s take as long to make as ten steps."""

    @classmethod
    def of_rows(cls, rows: np.ndarray, categories: int, words: int, start: int, tables: Record) -> Grammar:
        drawn = object.__new__(cls)
        vars(drawn).update(_numbering(categories, words), start=start, rows=rows, tables=tables)
        return drawn

    @cached_property
    def rules(self) -> tuple[Rule, ...]:  # type: ignore[override]
        by_rule = groupby(self.rows.tolist(), lambda row: row[:2])
        return tuple(Rule(lhs, tuple(row[2] for row in rows)) for (_, lhs), rows in by_rule)


@lru_cache(KEPT)
def drawn_example(tier: str, example: int) -> tuple[Grammar, tuple[str, ...]]:
    drawn = _draw(list(TIERS).index(tier), *divmod(example, SENTENCES))
    grammar = DrawnGrammar.of_rows(*drawn[1:])
    return grammar, tuple(map(grammar.names.__getitem__, drawn[0].tolist()))

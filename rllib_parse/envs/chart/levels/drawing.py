"""Generates an example's grammar and sentence from its tier and its number."""

from functools import cache, cached_property, lru_cache
from itertools import groupby
from operator import itemgetter

import numba
import numpy as np

from rllib_parse.envs.chart.grammar.grammar import Grammar, Rule
from rllib_parse.envs.chart.grammar.tables import LHS, RULE, SYMBOL, tables_from_rows
from rllib_parse.envs.chart.levels.rng import new_rng
from rllib_parse.envs.chart.levels.rules import draw_grammar, rules_to_rows
from rllib_parse.envs.chart.levels.sentences import draw_sentence
from rllib_parse.envs.chart.levels.tiers import SENTENCES_PER_LEVEL, TIERS
from rllib_parse.utils.compiled import Record, jit

CACHED_EXAMPLES = 512  # Learners replay recent episodes. An older example is generated again.
ALL_TIERS = tuple(TIERS.values())
GRAMMAR_SEQUENCE = -1  # Seeds the grammar's generator, as a sentence's number seeds that sentence's.


class GeneratedGrammar(Grammar):
    """A grammar that is made from its arrays, and builds `rules` only if they are read.

    Episodes read only the arrays, and a thousand `Rule`s take as long to make as ten steps.
    """

    @classmethod
    def from_rows(
        cls, rows: np.ndarray, category_count: int, word_count: int, start: int, tables: Record
    ) -> Grammar:
        """Fills in the fields and the cached properties directly, since the constructor needs `rules`."""
        grammar = object.__new__(cls)
        vars(grammar).update(_vocabulary(category_count, word_count), start=start, rows=rows, tables=tables)
        return grammar

    @cached_property
    def rules(self) -> tuple[Rule, ...]:  # type: ignore[override]
        rows_by_rule = groupby(self.rows.tolist(), itemgetter(RULE, LHS))
        return tuple(Rule(lhs, tuple(row[SYMBOL] for row in rows)) for (_, lhs), rows in rows_by_rule)


@lru_cache(CACHED_EXAMPLES)
def generate_example(tier: str, example: int) -> tuple[Grammar, tuple[str, ...]]:
    """Returns the grammar and the words of an example. They depend only on the arguments."""
    level, sentence_number = divmod(example, SENTENCES_PER_LEVEL)
    sentence, *grammar_parts = _generate(list(TIERS).index(tier), level, sentence_number)
    grammar = GeneratedGrammar.from_rows(*grammar_parts)
    return grammar, tuple(grammar.names[symbol] for symbol in sentence.tolist())


@jit
def _generate(
    tier_index: int, level: int, sentence_number: int
) -> tuple[np.ndarray, np.ndarray, int, int, int, Record]:
    """Returns the sentence's symbols, followed by the arguments of `GeneratedGrammar.from_rows`.

    It takes an index, because Numba needs longer to unbox a `Tier` than to draw a grammar.
    """
    tier = ALL_TIERS[tier_index]
    grammar_rng = new_rng(tier.seed, level, GRAMMAR_SEQUENCE)
    while True:  # Grammars that derive too few of the tier's sentence lengths are rejected.
        grammar = draw_grammar(grammar_rng, tier)
        sentence_rng = new_rng(tier.seed, level, sentence_number)
        sentence = draw_sentence(sentence_rng, grammar, tier.sentence_length)
        if len(sentence):
            rows = rules_to_rows(grammar.rules)
            tables = tables_from_rows(rows, grammar.category_count, numba.int64(grammar.start))
            return sentence, rows, grammar.category_count, grammar.word_count, grammar.start, tables


@lru_cache(CACHED_EXAMPLES)
def _vocabulary(category_count: int, word_count: int) -> dict[str, object]:
    """Returns the attributes that are the same for all generated grammars with these numbers of symbols."""
    grammar = Grammar(_numbered_names("C", category_count), _numbered_names("w", word_count), (), 0)
    return {name: getattr(grammar, name) for name in ("categories", "words", "names", "word_numbers")}


@cache
def _numbered_names(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(count))

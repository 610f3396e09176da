"""An encoded sentence, with the forest or the gold edges that its episodes are rewarded against."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.forest import Forest
from rllib_parse.envs.chart.kernels.gold import Gold
from rllib_parse.envs.chart.options import EpisodeOptions
from rllib_parse.utils.compiled import Record
from rllib_parse.utils.errors import InputError

_EMPTY_TARGETS: list[tuple[Record, Record]] = []  # Holds the result of `_empty_targets`, once it is built.


def _empty_targets(grammar: Grammar) -> tuple[Record, Record]:
    """Returns an empty forest and an empty gold tree. One pair serves every grammar."""
    if not _EMPTY_TARGETS:
        no_words = np.empty(0, np.int32)
        _EMPTY_TARGETS.append((Forest(grammar, no_words).compiled, Gold(grammar, no_words, None).compiled))
    return _EMPTY_TARGETS[0]


class ChartSentence:
    """A sentence under a grammar. Its forest and its gold edges are built on first use, and cached.

    Raises InputError if the sentence is empty or too long.
    """

    def __init__(
        self, grammar: Grammar, options: EpisodeOptions, words: Sequence[str], tree: Tree | None = None
    ) -> None:
        if not words:
            raise InputError("a sentence needs at least one word")
        options.check_length(len(words))
        self.grammar = grammar
        self.options = options
        self.words = tuple(words)
        self.tree = tree
        self.symbols = grammar.encode(words)

    def require_oracle(self) -> None:
        if not self.options.oracle:
            raise InputError("this environment has no oracle, forest or gold tree (--no-oracle)")

    @cached_property
    def forest(self) -> Forest:
        self.require_oracle()
        return Forest(self.grammar, self.symbols, self.options.max_forest)

    @cached_property
    def gold(self) -> Gold:
        self.require_oracle()
        return Gold(self.grammar, self.symbols, self.tree)

    @cached_property
    def targets(self) -> tuple[Record, Record]:
        """The compiled forest and gold tree. Only the target is filled, and neither with no oracle."""
        no_forest, no_gold = _empty_targets(self.grammar)
        if not self.options.oracle:
            return no_forest, no_gold
        if self.options.target == "gold":
            return no_forest, self.gold.compiled
        return self.forest.compiled, no_gold

    @cached_property
    def optimal_steps(self) -> int | None:
        """The fewest steps that build the target. None with no oracle, or if it has no derivation."""
        if not self.options.oracle:
            return None
        if self.options.target == "gold":
            return len(self.words) + len(self.gold.edges) if self.gold.is_derivable else None
        steps = stepping.least_steps(self.grammar.tables, self.symbols, self.forest.compiled)
        return steps if steps >= 0 else None

    @cached_property
    def step_upper_bound(self) -> int:
        """An upper bound on an episode's licensed actions. Each adds an edge, except for one failed scan."""
        if self.options.reading == "self-paced" and self.options.target == "gold":
            return len(self.words) * (1 + self.options.word_budget) + 1
        if self.options.oracle and self.options.target == "forest":
            return self.forest.edge_count + 1
        try:
            return Forest(self.grammar, self.symbols, self.options.max_forest).edge_count + 1
        except InputError:
            return self.options.max_forest

    def why_no_parse(self) -> str:
        """Returns the reason to give a user, for a sentence that is known to have no parse."""
        symbols = dict(zip(self.words, self.symbols, strict=True))
        unknown = [word for word, symbol in symbols.items() if symbol == self.grammar.unknown_word]
        if unknown:
            noun = "words" if len(unknown) > 1 else "word"
            return f"the grammar lacks the {noun} {', '.join(map(repr, unknown))}"
        return f"the grammar derives no {self.grammar.categories[self.grammar.start]} over these words"

    def __reduce__(self) -> tuple[object, ...]:
        # The cached properties hold compiled records, which cannot be pickled.
        return ChartSentence, (self.grammar, self.options, self.words, self.tree)

"""A sentence made ready to play."""

from collections.abc import Sequence
from functools import cached_property

from rllib_parse.corpora.tree import Tree
from rllib_parse.envs import core
from rllib_parse.envs.options import EpisodeOptions
from rllib_parse.errors import InputError
from rllib_parse.parsing.forest import Forest
from rllib_parse.parsing.grammar import Grammar


class Problem:
    """Its forest is built on first need, and kept."""

    def __init__(
        self, grammar: Grammar, options: EpisodeOptions, words: Sequence[str], tree: Tree | None = None
    ) -> None:
        if not words:
            raise InputError("a sentence needs at least one word")
        if len(words) > options.max_sentence:
            raise InputError(
                f"a sentence of {len(words)} words is past the limit of {options.max_sentence} "
                "(--max-sentence)"
            )
        self.grammar, self.options, self.words, self.tree = grammar, options, tuple(words), tree
        self.symbols = grammar.encode(words)

    @cached_property
    def forest(self) -> Forest:
        return Forest(self.grammar, self.symbols, self.options.max_forest)

    @cached_property
    def optimal_steps(self) -> int | None:
        """None if the sentence has no parse."""
        steps = core.least_steps(self.grammar.tables, self.symbols, self.forest.compiled)
        return steps if steps >= 0 else None

    def why_no_parse(self) -> str:
        unknown = [word for word in dict.fromkeys(self.words) if word not in self.grammar.word_numbers]
        if unknown:
            return f"the grammar lacks the word{'s' * (len(unknown) > 1)} {', '.join(map(repr, unknown))}"
        return f"the grammar derives no {self.grammar.categories[self.grammar.start]} over these words"

    def __reduce__(self) -> tuple:
        return Problem, (self.grammar, self.options, self.words, self.tree)

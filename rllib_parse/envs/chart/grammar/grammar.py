"""Context-free grammars, induced from trees or read from NLTK's text format.

An open vocabulary: a word that the grammar lacks is read as its shape.
"""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rllib_parse.data.tokens import ANY_SHAPE, RARE, shape_of
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import REST
from rllib_parse.envs.chart.grammar.notation import Production, Symbol, read_notation
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, read_text

OPEN_CLASS_SHARE = 0.01  # Of the words that were seen only once.

LIKELY_TAG_SHARE = 0.1  # Such a word gets the tags that take this share of its shape.


def open_lexicon(trees: Sequence[Tree]) -> tuple[set[str], set[tuple[str, str]]]:
    """The words to forget, and the (tag, word or shape) entries to add for unknown and rare words.

    Words that were seen once are the best guide to new ones, and forgetting them gives an agent shapes
    to train on. A tag is open if it takes enough of those words, or if there are none, of all words.
    """
    counts = Counter(word for tree in trees for word in tree.words())
    seen = {
        (node.label, node.children[0])
        for tree in trees
        for node in tree.subtrees()
        if len(node.children) == 1 and isinstance(node.children[0], str)
    }
    tag_of = {word: tag for tag, word in seen if counts[word] == 1}
    tags = Counter(tag_of.values()) or Counter(tag for tag, _ in seen)
    open_tags = {tag for tag, count in tags.items() if count >= OPEN_CLASS_SHARE * tags.total()}
    forgotten = {word for word, tag in tag_of.items() if tag in open_tags}
    by_shape: dict[str, Counter[str]] = {ANY_SHAPE: Counter(open_tags)}
    for word in forgotten:
        by_shape.setdefault(shape_of(word), Counter())[tag_of[word]] += 1
    entries = {(tag, shape) for shape, own in by_shape.items() for tag in own}
    for word in {word for tag, word in seen if tag in open_tags and 1 < counts[word] <= RARE}:
        own = by_shape.get(shape_of(word), Counter())
        entries |= {(tag, word) for tag, count in own.items() if count >= LIKELY_TAG_SHARE * own.total()}
    return forgotten, entries


if TYPE_CHECKING:
    from rllib_parse.utils.compiled import Record

MAX_CATEGORIES = 5000
ADDED_ROOT = "(root)"  # Joins several root labels. No treebank or grammar file can spell it.
RULE_COLUMNS = ("rule", "lhs", "symbol")


class Rule(NamedTuple):
    lhs: int
    rhs: tuple[int, ...]


@dataclass(frozen=True)
class AnyGrammar:
    """What a model is built over where each episode has a grammar of its own, in its observations."""


def production_of(node: Tree) -> Production:
    return node.label, tuple(
        Symbol(True, c) if isinstance(c, str) else Symbol(False, c.label) for c in node.children
    )


def closure(relation: np.ndarray) -> np.ndarray:
    """The transitive closure of a reflexive relation [categories, symbols], given and returned as 0 and 1."""
    bits = np.packbits(relation > 0, axis=1, bitorder="little")
    for middle in range(len(bits)):  # Warshall's algorithm, eight symbols to a byte.
        bits[np.flatnonzero(bits[:, middle // 8] & (1 << middle % 8))] |= bits[middle]
    return np.unpackbits(bits, axis=1, count=relation.shape[1], bitorder="little").astype(relation.dtype)


@dataclass(frozen=True, repr=False)
class Grammar:
    """Symbols are numbered: the categories, then the words, then one for all unknown words."""

    categories: tuple[str, ...]
    words: tuple[str, ...]
    rules: tuple[Rule, ...]
    start: int
    weights: tuple[float, ...] = ()  # By rule, if it is probabilistic. Only `read` uses them.

    @classmethod
    def from_productions(cls, productions: Iterable[Production], start: str) -> "Grammar":
        """Keeps the rules in their order, less repeats."""
        distinct = dict.fromkeys(productions)
        named = {Symbol(False, lhs) for lhs, _ in distinct} | {Symbol(False, start)}
        symbols = sorted(named.union(*(rhs for _, rhs in distinct)))
        number = {symbol: index for index, symbol in enumerate(symbols)}
        return cls(
            tuple(name for is_word, name in symbols if not is_word),
            tuple(name for is_word, name in symbols if is_word),
            tuple(
                Rule(number[Symbol(False, lhs)], tuple(map(number.__getitem__, rhs))) for lhs, rhs in distinct
            ),
            number[Symbol(False, start)],
        )

    @classmethod
    def from_weights(cls, weights: Mapping[Production, float], start: str) -> "Grammar":
        return cls.from_productions(weights, start).weighted(list(weights.values()))

    def weighted(self, weights: Sequence[float]) -> "Grammar":
        """This grammar with weights by rule. Each category's are scaled to sum to 1."""
        owners = [rule.lhs for rule in self.rules]
        return replace(self, weights=tuple((weights / np.bincount(owners, weights)[owners]).tolist()))

    @classmethod
    def induce(cls, trees: Sequence[Tree], open_vocabulary: bool = False) -> "Grammar":
        """The rules are sorted, so that their order says nothing about the trees that they came from."""
        productions = {production_of(node) for tree in trees for node in tree.subtrees()}
        if open_vocabulary:
            forgotten, entries = open_lexicon(trees)
            productions = {
                (lhs, rhs) for lhs, rhs in productions if not (rhs[0].is_word and rhs[0].name in forgotten)
            } | {(tag, (Symbol(True, shape),)) for tag, shape in entries}
        roots = {tree.label for tree in trees}
        if len(roots) == 1:
            return cls.from_productions(sorted(productions), roots.pop())
        productions |= {(ADDED_ROOT, (Symbol(False, root),)) for root in roots}
        return cls.from_productions(sorted(productions), ADDED_ROOT)

    @classmethod
    def from_text(cls, text: str, name: str = "the grammar") -> "Grammar":
        rules, start = read_notation(text, name)
        weights: dict[Production, float] = defaultdict(float)
        for production, weight in rules:
            weights[production] += weight or 0
        defined = {lhs for lhs, _ in weights}
        if start not in defined:
            raise InputError(f"{name}: the start symbol {start} has no rule")
        grammar = (cls.from_weights if any(weights.values()) else cls.from_productions)(weights, start)
        if undefined := sorted(set(grammar.categories) - defined):
            warn(f"{name}: no rule for {textwrap.shorten(', '.join(undefined), 200)}. Words need quotes")
        return grammar

    @classmethod
    def from_file(cls, path: StrPath, encoding: str | None = None) -> "Grammar":
        return cls.from_text(read_text(path, encoding), str(path))

    @classmethod
    def of(cls, given: object, encoding: str | None = None) -> "Grammar":
        """A grammar, or the path of one."""
        return given if isinstance(given, Grammar) else cls.from_file(str(given), encoding)

    def to_json(self) -> dict[str, Any]:
        return {"categories": self.categories, "words": self.words, "rules": self.rules, "start": self.start}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Grammar":
        rules = tuple(Rule(int(lhs), tuple(map(int, rhs))) for lhs, rhs in data["rules"])
        grammar = cls(tuple(data["categories"]), tuple(data["words"]), rules, int(data["start"]))
        # Compiled code does not check its indices, so a damaged file must stop here.
        categories, symbols = range(len(grammar.categories)), range(grammar.unknown_word)
        if grammar.start not in categories or not all(
            lhs in categories and rhs and all(symbol in symbols for symbol in rhs) for lhs, rhs in rules
        ):
            raise ValueError("a rule names a symbol that does not exist")
        return grammar

    @property
    def has_added_root(self) -> bool:
        return self.categories[self.start] == ADDED_ROOT

    @property
    def unknown_word(self) -> int:
        return len(self.categories) + len(self.words)

    @property
    def symbol_count(self) -> int:
        return self.unknown_word + 1

    @property
    def max_rhs(self) -> int:
        return max(len(rule.rhs) for rule in self.rules)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self.categories, *self.words, "<unknown>")

    @cached_property
    def word_numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, len(self.categories))}

    @cached_property
    def category_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.categories)}

    @cached_property
    def rule_numbers(self) -> dict[Rule, int]:
        return {rule: number for number, rule in enumerate(self.rules)}

    @cached_property
    def is_factored(self) -> bool:
        return any(name.endswith(REST) for name in self.categories)

    @property
    def is_open(self) -> bool:
        return ANY_SHAPE in self.word_numbers

    @cached_property
    def corners(self) -> np.ndarray:
        """[categories, categories]: whether the second is the first, or a left corner of it at any depth."""
        size = len(self.categories)
        if size > MAX_CATEGORIES:
            raise InputError(f"a grammar of {size:,} categories is past the limit of {MAX_CATEGORIES:,}")
        corners = np.eye(size, dtype=bool)
        for lhs, rhs in self.rules:
            if rhs[0] < size:
                corners[lhs, rhs[0]] = 1
        return closure(corners)

    @cached_property
    def rows(self) -> np.ndarray:
        """[children of all rules, RULE_COLUMNS]."""
        rows = [(rule, lhs, symbol) for rule, (lhs, rhs) in enumerate(self.rules) for symbol in rhs]
        return np.array(rows, np.int32)

    @cached_property
    def tables(self) -> "Record":
        """The grammar as compiled code reads it. Numba is imported only now, since that is slow."""
        from rllib_parse.envs.chart.grammar.tables import build_tables

        is_added = np.array([name == ADDED_ROOT or name.endswith(REST) for name in self.categories])
        return build_tables(self.rows, self.start, self.symbol_count, self.corners, is_added)

    def encode(self, words: Sequence[str]) -> np.ndarray:
        """A word that the grammar lacks is read as its shape, if the vocabulary is open."""
        numbers = self.word_numbers
        last_resort = numbers.get(ANY_SHAPE, self.unknown_word)
        symbols = [numbers.get(word) or numbers.get(shape_of(word), last_resort) for word in words]
        return np.array(symbols, np.int32)

    def __reduce__(self) -> tuple[object, ...]:
        return Grammar, (self.categories, self.words, self.rules, self.start, self.weights)

    def __deepcopy__(self, memo: dict) -> "Grammar":
        return self

    def __repr__(self) -> str:
        return f"Grammar({len(self.rules)} rules, start {self.categories[self.start]})"

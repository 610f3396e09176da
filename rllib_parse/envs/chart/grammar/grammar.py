"""Context-free grammars, induced from a treebank or read from NLTK's text format."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rllib_parse.data.tokens import ANY_SHAPE, RARE_WORD_COUNT, shape_of
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import REST_SUFFIX
from rllib_parse.envs.chart.grammar.notation import Production, Symbol, read_notation
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, read_text
from rllib_parse.utils.types import Json

if TYPE_CHECKING:
    from rllib_parse.utils.compiled import Record

MAX_CATEGORIES = 5000
# The start symbol of a grammar whose trees have several root labels. No treebank or grammar can spell it.
ADDED_ROOT = "(root)"
RULE_COLUMNS = ("rule", "lhs", "symbol")  # The columns of `Grammar.rows`.

OPEN_CLASS_SHARE = 0.01  # A tag is an open class if it has this share of the words that occur only once.
LIKELY_TAG_SHARE = 0.1  # A rare word also gets each tag that has this share of such words of its shape.


class Rule(NamedTuple):
    """A production, with its symbols as numbers."""

    lhs: int
    rhs: tuple[int, ...]


@dataclass(frozen=True)
class AnyGrammar:
    """Takes the place of a task's grammar when each episode has its own, which its observations show."""


@dataclass(frozen=True, repr=False)
class Grammar:
    r"""An immutable context-free grammar with no empty rules.

    Make one with `from_text`, `from_file` or `induce`. Symbols are numbered as observations show them: first
    the categories (nonterminals), then the words (terminals), and last one symbol for all unknown words.

    Attributes:
        categories: The names of the categories. Category `i` is symbol `i`.
        words: The vocabulary. Word `i` is symbol `len(categories) + i`.
        rules: The productions, as named tuples `(lhs, rhs)` of symbol numbers. Observations refer to a rule
            by its index here.
        start: The number of the start symbol.
        weights: Each rule's probability, or `()` if the grammar is not probabilistic. Only `rllib_parse.read`
            uses them.

    Example:
        >>> grammar = Grammar.from_text("S -> NP 'sleeps'\nNP -> 'she'")
        >>> grammar.categories, grammar.words
        (('NP', 'S'), ('she', 'sleeps'))
        >>> grammar.encode(["she", "snores"]).tolist()
        [2, 4]
    """

    categories: tuple[str, ...]
    words: tuple[str, ...]
    rules: tuple[Rule, ...]
    start: int
    weights: tuple[float, ...] = ()

    @classmethod
    def from_productions(cls, productions: Iterable[Production], start: str) -> "Grammar":
        """Builds a grammar from named productions. Categories and words are numbered in sorted order.

        Args:
            productions: Pairs of a category's name and a tuple of `Symbol`s. They keep their order, and
                duplicates are dropped.
            start: The name of the start symbol.

        Returns:
            A grammar with no weights.
        """
        distinct = dict.fromkeys(productions)
        start_symbol = Symbol(False, start)
        used = {start_symbol}
        for lhs, rhs in distinct:
            used.add(Symbol(False, lhs))
            used.update(rhs)
        symbols = sorted(used)
        numbers = {symbol: number for number, symbol in enumerate(symbols)}
        rules = tuple(
            Rule(numbers[Symbol(False, lhs)], tuple(numbers[symbol] for symbol in rhs))
            for lhs, rhs in distinct
        )
        return cls(
            categories=tuple(symbol.name for symbol in symbols if not symbol.is_word),
            words=tuple(symbol.name for symbol in symbols if symbol.is_word),
            rules=rules,
            start=numbers[start_symbol],
        )

    @classmethod
    def from_weights(cls, weights: Mapping[Production, float], start: str) -> "Grammar":
        """Builds a probabilistic grammar.

        Args:
            weights: A count or a probability for each production.
            start: The name of the start symbol.

        Returns:
            A grammar in which the weights of each category's rules sum to 1.
        """
        return cls.from_productions(weights, start).weighted(list(weights.values()))

    def weighted(self, weights: Sequence[float]) -> "Grammar":
        """Returns a copy of this grammar with weights.

        Args:
            weights: A weight for each of `rules`. Those of each category are normalised to sum to 1.
        """
        left_sides = [rule.lhs for rule in self.rules]
        totals = np.bincount(left_sides, weights)
        return replace(self, weights=tuple((weights / totals[left_sides]).tolist()))

    @classmethod
    def induce(cls, trees: Sequence[Tree], open_vocabulary: bool = False) -> "Grammar":
        """Builds the treebank grammar: every production that occurs in the trees.

        The rules are sorted, so that their order says nothing about the trees that they came from.

        Args:
            trees: The treebank. If its roots have several labels, a start symbol is added above them.
            open_vocabulary: Whether to add lexical rules for word shapes, so that unknown words can be
                parsed. Open-class words that occur only once are then replaced by their shapes.

        Returns:
            A grammar with no weights.
        """
        productions = {production_of(node) for tree in trees for node in tree.subtrees()}
        if open_vocabulary:
            dropped_words, entries = open_lexicon(trees)
            productions = {
                (lhs, rhs)
                for lhs, rhs in productions
                if not (rhs[0].is_word and rhs[0].name in dropped_words)
            }
            productions |= {(tag, (Symbol(True, word),)) for tag, word in entries}
        roots = {tree.label for tree in trees}
        if len(roots) == 1:
            return cls.from_productions(sorted(productions), roots.pop())
        productions |= {(ADDED_ROOT, (Symbol(False, root),)) for root in roots}
        return cls.from_productions(sorted(productions), ADDED_ROOT)

    @classmethod
    def from_text(cls, text: str, name: str = "the grammar") -> "Grammar":
        """Reads a grammar in NLTK's CFG or PCFG notation. Warns if some category has no rule.

        Args:
            text: Rules such as `NP -> D N | 'it'`, one to a line. The start symbol is the first rule's left
                side, unless a line `%start S` names another.
            name: What errors and warnings call the text.

        Returns:
            The grammar, which has weights if the text has.

        Raises:
            InputError: If a line cannot be read, a rule is empty, a category's weights do not sum to 1, or
                the start symbol has no rule.
        """
        rules, start = read_notation(text, name)
        weights: dict[Production, float] = defaultdict(float)
        for production, weight in rules:
            weights[production] += weight or 0
        defined = {lhs for lhs, _ in weights}
        if start not in defined:
            raise InputError(f"{name}: the start symbol {start} has no rule")
        if any(weights.values()):
            grammar = cls.from_weights(weights, start)
        else:
            grammar = cls.from_productions(weights, start)
        if undefined := sorted(set(grammar.categories) - defined):
            warn(f"{name}: no rule for {textwrap.shorten(', '.join(undefined), 200)}. Words need quotes")
        return grammar

    @classmethod
    def from_file(cls, path: StrPath, encoding: str | None = None) -> "Grammar":
        """Reads a grammar file in the notation of `from_text`.

        Args:
            path: The file.
            encoding: The encoding to try if the file is not Unicode.

        Returns:
            The grammar.

        Raises:
            InputError: If the file cannot be read, or is not a valid grammar.
        """
        return cls.from_text(read_text(path, encoding), str(path))

    @classmethod
    def of(cls, source: object, encoding: str | None = None) -> "Grammar":
        """Returns `source` if it is a grammar, and otherwise reads it as a path, with `from_file`."""
        if isinstance(source, Grammar):
            return source
        return cls.from_file(str(source), encoding)

    def to_json(self) -> Json:
        """Returns the symbols and the rules as data that `json.dumps` accepts. The weights are left out."""
        return {"categories": self.categories, "words": self.words, "rules": self.rules, "start": self.start}

    @classmethod
    def from_json(cls, data: Json) -> "Grammar":
        """Rebuilds a grammar.

        Args:
            data: What `to_json` returned.

        Returns:
            A grammar with no weights.

        Raises:
            ValueError: If a rule is empty, or a symbol's number is out of range.
        """
        rules = tuple(Rule(int(lhs), tuple(map(int, rhs))) for lhs, rhs in data["rules"])
        grammar = cls(tuple(data["categories"]), tuple(data["words"]), rules, int(data["start"]))
        # Compiled code does not check its indices, so a damaged file must be caught here.
        categories = range(len(grammar.categories))
        symbols = range(grammar.unknown_word)
        rules_are_valid = all(
            lhs in categories and rhs and all(symbol in symbols for symbol in rhs) for lhs, rhs in rules
        )
        if grammar.start not in categories or not rules_are_valid:
            raise ValueError("a rule names a symbol that does not exist")
        return grammar

    @property
    def has_added_root(self) -> bool:
        """Whether `induce` added the start symbol, above several root labels."""
        return self.categories[self.start] == ADDED_ROOT

    @property
    def unknown_word(self) -> int:
        """The symbol for any word that is not in the vocabulary."""
        return len(self.categories) + len(self.words)

    @property
    def symbol_count(self) -> int:
        """The number of symbols, `unknown_word` included."""
        return self.unknown_word + 1

    @property
    def max_rhs(self) -> int:
        """The length of the longest right side."""
        return max(len(rule.rhs) for rule in self.rules)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each symbol's name, by its number."""
        return (*self.categories, *self.words, "<unknown>")

    @cached_property
    def word_numbers(self) -> dict[str, int]:
        """Each word's symbol number."""
        return {word: number for number, word in enumerate(self.words, len(self.categories))}

    @cached_property
    def category_numbers(self) -> dict[str, int]:
        """Each category's symbol number."""
        return {name: number for number, name in enumerate(self.categories)}

    @cached_property
    def rule_numbers(self) -> dict[Rule, int]:
        """Each rule's index in `rules`."""
        return {rule: number for number, rule in enumerate(self.rules)}

    @cached_property
    def is_factored(self) -> bool:
        """Whether the grammar was induced from left-factored trees."""
        return any(name.endswith(REST_SUFFIX) for name in self.categories)

    @property
    def is_open(self) -> bool:
        """Whether the vocabulary is open, so that an unknown word is read as its shape."""
        return ANY_SHAPE in self.word_numbers

    @cached_property
    def corners(self) -> np.ndarray:
        """The reflexive, transitive left-corner relation, as bool [categories, categories].

        `corners[a, b]` is true if `b` is `a`, or a left corner of `a` at any depth.

        Raises:
            InputError: If the grammar has more than `MAX_CATEGORIES` categories.
        """
        size = len(self.categories)
        if size > MAX_CATEGORIES:
            raise InputError(f"a grammar of {size:,} categories is past the limit of {MAX_CATEGORIES:,}")
        corners = np.eye(size, dtype=bool)
        for lhs, rhs in self.rules:
            if rhs[0] < size:
                corners[lhs, rhs[0]] = True
        return closure(corners)

    @cached_property
    def rows(self) -> np.ndarray:
        """The rules as int32 [total length of the right sides, 3]: (rule, lhs, symbol) for each child."""
        rows = [(rule, lhs, symbol) for rule, (lhs, rhs) in enumerate(self.rules) for symbol in rhs]
        return np.array(rows, np.int32)

    @cached_property
    def tables(self) -> "Record":
        """The grammar as a `TABLES` record, which only compiled code can read."""
        # Imported here because importing Numba is slow.
        from rllib_parse.envs.chart.grammar.tables import build_tables

        is_auxiliary = np.array(
            [name == ADDED_ROOT or name.endswith(REST_SUFFIX) for name in self.categories]
        )
        return build_tables(self.rows, self.start, self.symbol_count, self.corners, is_auxiliary)

    def encode(self, words: Sequence[str]) -> np.ndarray:
        """Converts words to symbol numbers.

        Args:
            words: A tokenised sentence.

        Returns:
            int32 [len(words)]. A word that is not in the vocabulary gets the symbol of its shape if the
            vocabulary is open, and otherwise `unknown_word`.
        """
        numbers = self.word_numbers
        fallback = numbers.get(ANY_SHAPE, self.unknown_word)
        symbols = [numbers.get(word) or numbers.get(shape_of(word), fallback) for word in words]
        return np.array(symbols, np.int32)

    def __reduce__(self) -> tuple[object, ...]:
        # Only the fields are pickled. The cached properties include compiled records, which cannot be.
        return Grammar, (self.categories, self.words, self.rules, self.start, self.weights)

    def __deepcopy__(self, memo: dict) -> "Grammar":
        return self

    def __repr__(self) -> str:
        return f"Grammar({len(self.rules)} rules, start {self.categories[self.start]})"


def production_of(node: Tree) -> Production:
    """Returns the production that a tree uses at its top node."""
    rhs = tuple(
        Symbol(True, child) if isinstance(child, str) else Symbol(False, child.label)
        for child in node.children
    )
    return node.label, rhs


def closure(relation: np.ndarray) -> np.ndarray:
    """Returns the transitive closure of a reflexive relation [categories, symbols], in the same dtype.

    This is Warshall's algorithm, on rows that are packed eight symbols to a byte.
    """
    bits = np.packbits(relation > 0, axis=1, bitorder="little")
    for middle in range(len(bits)):
        reaches_middle = bits[:, middle // 8] & (1 << middle % 8)
        bits[np.flatnonzero(reaches_middle)] |= bits[middle]
    return np.unpackbits(bits, axis=1, count=relation.shape[1], bitorder="little").astype(relation.dtype)


def open_lexicon(trees: Sequence[Tree]) -> tuple[set[str], set[tuple[str, str]]]:
    """Returns the words to drop from the lexicon, and the (tag, word or shape) entries to add to it.

    Words that occur once (singletons) are the best guide to unknown words. Replacing those of the open
    classes by their shapes also gives an agent shapes to train on. If there are no singletons, the open
    classes are chosen by their share of all words. Rare words get the likely tags of their shape too.
    """
    word_counts = Counter(word for tree in trees for word in tree.words())
    lexicon = {
        (node.label, node.children[0])
        for tree in trees
        for node in tree.subtrees()
        if len(node.children) == 1 and isinstance(node.children[0], str)
    }
    singleton_tags = {word: tag for tag, word in lexicon if word_counts[word] == 1}
    tag_counts = Counter(singleton_tags.values()) or Counter(tag for tag, _ in lexicon)
    open_tags = {tag for tag, count in tag_counts.items() if count >= OPEN_CLASS_SHARE * tag_counts.total()}
    dropped_words = {word for word, tag in singleton_tags.items() if tag in open_tags}

    tags_by_shape: dict[str, Counter[str]] = {ANY_SHAPE: Counter(open_tags)}
    for word in dropped_words:
        tags_by_shape.setdefault(shape_of(word), Counter())[singleton_tags[word]] += 1
    entries = {(tag, shape) for shape, tags in tags_by_shape.items() for tag in tags}

    rare_words = {
        word for tag, word in lexicon if tag in open_tags and 1 < word_counts[word] <= RARE_WORD_COUNT
    }
    for word in rare_words:
        tags = tags_by_shape.get(shape_of(word), Counter())
        entries |= {(tag, word) for tag, count in tags.items() if count >= LIKELY_TAG_SHARE * tags.total()}
    return dropped_words, entries

"""Data augmentation: invents training sentences from the train split's trees and the grammar.

A task has a few hundred training sentences, which an agent memorises, and its grammar has rules and words
that none of them uses. Invented sentences use those too. No held-out tree is read.

A run resumes on the sentences that it started with, so the order of the random draws must not change.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from random import Random
from typing import NamedTuple, TypeVar, cast

from rllib_parse.data.tree import Tree
from rllib_parse.data.treebanks import Example
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.task import Task
from rllib_parse.utils.errors import InputError

SWAP_PROBABILITY = 0.15  # That a constituent is replaced by another of the same category.
NEW_WORD_PROBABILITY = 0.3  # That a word is replaced by any word with the same tag.
# Where a sentence ends is an agent's hardest guess, so an invented one stays near its template's length.
MAX_LENGTH_CHANGE = 2
MAX_ATTEMPTS = 20
TAG_HEIGHT = 2  # The height of a tree that is a tag over a word.

ValueT = TypeVar("ValueT")
ByHeight = list[tuple[float, ValueT]]  # (height, value) pairs, sorted by height.
Rhs = tuple[int, ...]


class Site(NamedTuple):
    """A node of a training tree, where another subtree can be substituted."""

    tree: Tree
    path: tuple[int, ...]  # The indices of the children that lead from the root to the node.
    max_height: int  # Of a substitute that leaves the tree no higher.


class RuleSites(NamedTuple):
    """A phrasal rule, and the sites of its category that are high enough for it."""

    label: str
    rhs: Rhs
    sites: list[Site]


class Inventor:
    """Samples variations of the training trees, with a fixed seed."""

    def __init__(self, grammar: Grammar, trees: list[Tree]) -> None:
        self.grammar = grammar
        self.trees = trees
        self.rng = Random(0)
        self.max_words = max(len(tree.words()) for tree in trees)
        self.rules = _rules_by_height(grammar)

        self.constituents: dict[str, ByHeight[Tree]] = defaultdict(list)
        nodes = [(node.height(), node) for tree in trees for node in tree.subtrees()]
        for height, node in sorted(nodes, key=itemgetter(0)):
            self.constituents[node.label].append((height, node))

        sites_by_label: dict[str, list[Site]] = defaultdict(list)
        for tree in trees:
            for label, site in _sites_under(Site(tree, (), tree.height()), tree):
                sites_by_label[label].append(site)
        # All rules are treated alike, so an agent cannot tell which of them the training trees lack.
        self.rule_sites: list[RuleSites] = []
        for label, rules in self.rules.items():
            for min_height, rules_of_height in groupby(rules, itemgetter(0)):
                if min_height <= TAG_HEIGHT:
                    continue
                if sites := [site for site in sites_by_label[label] if site.max_height >= min_height]:
                    self.rule_sites += [RuleSites(label, rhs, sites) for _, rhs in rules_of_height]

    def invent_tree(self, novelty: float) -> Tree:
        """Returns a training tree with some parts resampled. It is no higher than the original.

        With probability `novelty`, the new part is built around a rule that is drawn uniformly.
        """
        rule_sites = None
        if self.rng.random() < novelty and self.rule_sites:
            rule_sites = self.rng.choice(self.rule_sites)
        template = self.rng.choice(self.trees)  # Drawn even if it is not used, to keep the order of draws.
        return self._tree_with_rule(*rule_sites) if rule_sites else self._tree_like(template)

    def _tree_with_rule(self, label: str, rhs: Rhs, sites: list[Site]) -> Tree:
        """Returns a training tree with a new subtree that the rule heads, or unchanged if all are too long.

        Every attempt uses the same rule. Otherwise long rules would seldom be kept.
        """
        for _ in range(MAX_ATTEMPTS):
            template, path, max_height = self.rng.choice(sites)
            tree = _substitute(template, path, self._expand_rule(label, rhs, max_height))
            if len(tree.words()) <= self.max_words:
                return tree
        return template

    def _tree_like(self, template: Tree) -> Tree:
        """Returns a variation of `template` of about its length, or `template` if no attempt has that."""
        for _ in range(MAX_ATTEMPTS):
            tree = self._vary(template, template.height())
            length = len(tree.words())
            if length <= self.max_words and abs(length - len(template.words())) <= MAX_LENGTH_CHANGE:
                return tree
        return template

    def _vary(self, node: Tree, max_height: float, words_only: bool = False) -> Tree:
        """Returns `node` with some words replaced and, unless `words_only`, some constituents too."""
        draw = self.rng.random()
        if all(isinstance(child, str) for child in node.children):
            if draw >= NEW_WORD_PROBABILITY:
                return node
            rhs = self._sample_up_to(self.rules[node.label], TAG_HEIGHT)
            return self._expand_rule(node.label, rhs, max_height) if rhs else node
        if not words_only and draw < SWAP_PROBABILITY:
            return self._sample_constituent(node.label, max_height)
        children = [
            child if isinstance(child, str) else self._vary(child, max_height - 1, words_only)
            for child in node.children
        ]
        return Tree(node.label, tuple(children))

    def _expand_rule(self, label: str, rhs: Rhs, max_height: float) -> Tree:
        """Returns a tree with the rule at its top, and a sampled constituent for each category below."""
        children: list[Tree | str] = []
        for symbol in rhs:
            name = self.grammar.names[symbol]
            is_word = symbol >= len(self.grammar.categories)
            children.append(name if is_word else self._sample_constituent(name, max_height - 1))
        return Tree(label, tuple(children))

    def _sample_constituent(self, label: str, max_height: float) -> Tree:
        """Returns a training constituent with some new words, or if none fits, one from the lowest rules."""
        if constituent := self._sample_up_to(self.constituents[label], max_height):
            return self._vary(constituent, max_height, words_only=True)
        min_height, _ = self.rules[label][0]
        rhs = self._sample_up_to(self.rules[label], min_height)
        assert rhs
        return self._expand_rule(label, rhs, max_height)

    def _sample_up_to(self, values: ByHeight[ValueT], max_height: float) -> ValueT | None:
        """Draws uniformly from the values that are no higher than `max_height`. None if there are none."""
        count = bisect_right(values, max_height, key=itemgetter(0))
        if not count:
            return None
        _, value = values[self.rng.randrange(count)]
        return value


def _sites_under(site: Site, node: Tree) -> Iterator[tuple[str, Site]]:
    """Yields the label and the site of `node`, which is at `site`, and of all its descendants."""
    yield node.label, site
    for index, child in enumerate(node.children):
        if isinstance(child, Tree):
            yield from _sites_under(Site(site.tree, (*site.path, index), site.max_height - 1), child)


def _substitute(node: Tree, path: tuple[int, ...], subtree: Tree) -> Tree:
    """Returns `node` with `subtree` in place of the descendant at `path`."""
    if not path:
        return subtree
    children = list(node.children)
    children[path[0]] = _substitute(cast(Tree, children[path[0]]), path[1:], subtree)
    return Tree(node.label, tuple(children))


def _rules_by_height(grammar: Grammar) -> dict[str, ByHeight[Rhs]]:
    """Returns each category's right sides, each with the height of the lowest tree that it can head."""
    symbol_heights = [math.inf] * len(grammar.categories) + [1] * len(grammar.words)
    rule_heights: list[float] = []
    while True:
        new_heights = [1 + max(symbol_heights[symbol] for symbol in rhs) for _, rhs in grammar.rules]
        if new_heights == rule_heights:
            break
        rule_heights = new_heights
        for (lhs, _), height in zip(grammar.rules, rule_heights, strict=True):
            symbol_heights[lhs] = min(symbol_heights[lhs], height)
    rules_by_label = defaultdict(list)
    for height, (lhs, rhs) in sorted(zip(rule_heights, grammar.rules, strict=True)):
        rules_by_label[grammar.categories[lhs]].append((height, rhs))
    return rules_by_label


@lru_cache(maxsize=1)  # A run makes several environments from one task.
def with_invented(task: Task, count: int, novelty: float) -> Task:
    """Returns the task with `count` invented examples after its own.

    They are always the same ones, so that runners and learners agree on what an example's number means.
    """
    trees = [example.tree for example in task.examples if example.split == "train" and example.tree]
    if not trees or task.options.get("factored"):
        raise InputError("--invented needs training trees, and a grammar that is not --factored")
    # An invented sentence may equal a held-out one. It then keeps its number, but goes in that split.
    held_out_splits = {
        _sentence_key(example.words): example.split for example in task.examples if example.split != "train"
    }
    inventor = Inventor(task.grammar, trees)
    invented = []
    for _ in range(count):
        tree = inventor.invent_tree(novelty)
        words = tree.words()
        invented.append(Example(words, tree, held_out_splits.get(_sentence_key(words), "train"), "invented"))
    return replace(task, examples=(*task.examples, *invented))


def _sentence_key(words: tuple[str, ...]) -> str:
    return " ".join(words).casefold()

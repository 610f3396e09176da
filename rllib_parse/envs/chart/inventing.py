"""Invents sentences to train on, from the train split's trees and the grammar. No other tree is read.

A task has a few hundred training sentences, which an agent learns by heart, and the grammar has rules and
words that none of them needs. Invented ones need those too.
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

SWAPPED_SHARE = 0.15  # Of constituents: another of the same category takes their place.
NEW_WORD_SHARE = 0.3
# Where a sentence ends is an agent's hardest guess, so an invented one keeps near its model's length.
LENGTH_SLACK, ATTEMPTS = 2, 20
TAG_HEIGHT = 2

PartT = TypeVar("PartT")
ByHeight = list[tuple[float, PartT]]  # The lowest first.


class Site(NamedTuple):
    """A node of a tree: the children that lead to it, and the height that it may take."""

    tree: Tree
    path: tuple[int, ...]
    room: int


def _sites(site: Site, node: Tree) -> Iterator[tuple[str, Site]]:
    yield node.label, site
    for place, child in enumerate(node.children):
        if isinstance(child, Tree):
            yield from _sites(Site(site.tree, (*site.path, place), site.room - 1), child)


def _grafted(node: Tree, path: tuple[int, ...], graft: Tree) -> Tree:
    if not path:
        return graft
    children = list(node.children)
    children[path[0]] = _grafted(cast(Tree, children[path[0]]), path[1:], graft)
    return Tree(node.label, tuple(children))


def _rules_by_height(grammar: Grammar) -> dict[str, ByHeight[tuple[int, ...]]]:
    """Each category's right sides, with the height of the lowest tree that each can head."""
    lowest = [math.inf] * len(grammar.categories) + [1] * len(grammar.words)
    heights: list[float] = []
    while heights != (heights := [1 + max(lowest[symbol] for symbol in rhs) for _, rhs in grammar.rules]):
        for (lhs, _), height in zip(grammar.rules, heights, strict=True):
            lowest[lhs] = min(lowest[lhs], height)
    found = defaultdict(list)
    for height, (lhs, rhs) in sorted(zip(heights, grammar.rules, strict=True)):
        found[grammar.categories[lhs]].append((height, rhs))
    return found


class Inventor:
    def __init__(self, grammar: Grammar, trees: list[Tree]) -> None:
        self.grammar, self.trees, self.stream = grammar, trees, Random(0)
        self.names = grammar.categories + grammar.words
        self.rules, self.most_words = _rules_by_height(grammar), max(len(tree.words()) for tree in trees)
        self.constituents: dict[str, ByHeight[Tree]] = defaultdict(list)
        nodes = [(node.height(), node) for tree in trees for node in tree.subtrees()]
        for height, node in sorted(nodes, key=itemgetter(0)):
            self.constituents[node.label].append((height, node))
        sites: dict[str, list[Site]] = defaultdict(list)
        for tree in trees:
            for label, site in _sites(Site(tree, (), tree.height()), tree):
                sites[label].append(site)
        # All rules are alike here, so one that training lacks is not told from one that it has.
        self.plantings = [
            (label, rhs, fitting)
            for label, rules in self.rules.items()
            for height, same in groupby(rules, itemgetter(0))
            if height > TAG_HEIGHT and (fitting := [site for site in sites[label] if site.room >= height])
            for _, rhs in same
        ]

    def tree(self, novelty: float) -> Tree:
        """A training tree with some parts drawn anew. It is no higher than it was."""
        is_novel = self.stream.random() < novelty and self.plantings
        planting = self.stream.choice(self.plantings) if is_novel else None
        # Drawn even for a planting: a stored run resumes on the sentences that this order of draws gives.
        model = self.stream.choice(self.trees)
        return self._planted(*planting) if planting else self._like(model)

    def _planted(self, label: str, rhs: tuple[int, ...], sites: list[Site]) -> Tree:
        """The rule stays through all attempts, or long ones would seldom be kept."""
        for _ in range(ATTEMPTS):
            model, path, room = self.stream.choice(sites)
            planted = _grafted(model, path, self._by_rule(label, rhs, room))
            if len(planted.words()) <= self.most_words:
                return planted
        return model

    def _like(self, model: Tree) -> Tree:
        for _ in range(ATTEMPTS):
            varied = self._varied(model, model.height())
            length = len(varied.words())
            if length <= self.most_words and abs(length - len(model.words())) <= LENGTH_SLACK:
                return varied
        return model

    def _varied(self, node: Tree, height: float, keeps_shape: bool = False) -> Tree:
        draw = self.stream.random()
        if all(isinstance(child, str) for child in node.children):
            words = self._drawn(self.rules[node.label], TAG_HEIGHT) if draw < NEW_WORD_SHARE else None
            return self._by_rule(node.label, words, height) if words else node
        if not keeps_shape and draw < SWAPPED_SHARE:
            return self._constituent(node.label, height)
        children = [
            one if isinstance(one, str) else self._varied(one, height - 1, keeps_shape)
            for one in node.children
        ]
        return Tree(node.label, tuple(children))

    def _by_rule(self, label: str, rhs: tuple[int, ...], height: float) -> Tree:
        words_from = len(self.grammar.categories)
        children = [
            self.names[symbol] if symbol >= words_from else self._constituent(self.names[symbol], height - 1)
            for symbol in rhs
        ]
        return Tree(label, tuple(children))

    def _constituent(self, label: str, height: float) -> Tree:
        """One from the training trees, or else one of the lowest that the grammar has."""
        if found := self._drawn(self.constituents[label], height):
            return self._varied(found, height, keeps_shape=True)
        lowest = self._drawn(self.rules[label], self.rules[label][0][0])
        assert lowest
        return self._by_rule(label, lowest, height)

    def _drawn(self, parts: ByHeight[PartT], height: float) -> PartT | None:
        count = bisect_right(parts, height, key=itemgetter(0))
        return parts[self.stream.randrange(count)][1] if count else None


@lru_cache(maxsize=1)  # A run makes several environments.
def with_invented(task: Task, count: int, novelty: float) -> Task:
    """Always the same ones, so that runners and learners agree on what an example's number means."""
    trees = [one.tree for one in task.examples if one.split == "train" and one.tree]
    if not trees or task.options.get("factored"):
        raise InputError("--invented needs training trees, and a grammar that is not --factored")
    inventor = Inventor(task.grammar, trees)
    invented = (inventor.tree(novelty) for _ in range(count))
    # The grammar can give back a held-out sentence. It keeps its number, but that sentence's split too.
    held_out = {_key(one.words): one.split for one in task.examples if one.split != "train"}
    added = (
        Example(tree.words(), tree, held_out.get(_key(tree.words()), "train"), "invented")
        for tree in invented
    )
    return replace(task, examples=(*task.examples, *added))


def _key(words: tuple[str, ...]) -> str:
    return " ".join(words).casefold()

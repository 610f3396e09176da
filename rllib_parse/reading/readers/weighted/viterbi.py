"""Finds the likeliest parse under a PCFG, by Viterbi CKY over a trie of the rules' right-hand sides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.reading.readers.protocol import Analysis
from rllib_parse.reading.readers.weighted.chart import Trie, insert_rhs
from rllib_parse.utils.compiled import NONE, jit


class SentenceRules(NamedTuple):
    """The rules that can apply to one sentence, and their trie."""

    parents: np.ndarray  # [nodes]: `NONE` for the root's children.
    symbols: np.ndarray  # [nodes]: the last symbol on the path to the node.
    lhs: np.ndarray  # [rules]
    end_nodes: np.ndarray  # [rules]: the node of the whole right-hand side.
    scores: np.ndarray  # [rules]: log probabilities.


class ViterbiChart(NamedTuple):
    """The best log probabilities over each span."""

    symbol_scores: np.ndarray  # [start, end, symbols]
    node_scores: np.ndarray  # [start, end, nodes]
    best_rules: np.ndarray  # [start, end, symbols]: the rule that gives a category its score.


class Constituent(NamedTuple):
    """A symbol over the words from `start` up to, but not including, `end`."""

    symbol: int
    start: int
    end: int


class ViterbiParser:
    """Parses whole sentences under a PCFG. `scores` holds the natural logarithms of its rules' weights."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self.lhs = np.array([rule.lhs for rule in grammar.rules])
        with np.errstate(divide="ignore"):
            self.scores = np.log(grammar.weights)
        # Phrasal rules are in the trie from the start. Lexical ones are added for each sentence.
        self._phrasal_trie: Trie = {}
        self._phrasal_end_nodes: dict[int, int] = {}  # By rule.
        self._rules_by_word: dict[int, list[int]] = {}
        for rule, (_, rhs) in enumerate(grammar.rules):
            if max(rhs) < len(grammar.categories):
                self._phrasal_end_nodes[rule] = insert_rhs(self._phrasal_trie, rhs)[-1]
            else:
                self._rules_by_word.setdefault(max(rhs), []).append(rule)

    def best_parse(self, words: Sequence[str]) -> Analysis | None:
        """Returns the likeliest tree with its probability, or None if the sentence has no parse."""
        sentence = self.grammar.encode(words)
        category_count = len(self.grammar.categories)
        # The sentence's words are renumbered to follow the categories, so the chart has room for no others.
        word_symbols = {int(word): category_count + index for index, word in enumerate(np.unique(sentence))}
        rules = self._sentence_rules(word_symbols)
        if rules is None:
            return None
        leaves = np.array([word_symbols[word] for word in sentence.tolist()])
        chart = _fill_chart(rules, leaves, category_count + len(word_symbols))
        if chart.symbol_scores[0, len(words), self.grammar.start] == -np.inf:
            return None
        return self._backtrace(rules, chart, words)

    def _sentence_rules(self, word_symbols: dict[int, int]) -> SentenceRules | None:
        """Returns the phrasal rules and the lexical ones whose words are all present, or None if none are."""
        category_count = len(self.grammar.categories)
        trie = dict(self._phrasal_trie)
        end_nodes = dict(self._phrasal_end_nodes)
        for rule in sorted({rule for word in word_symbols for rule in self._rules_by_word.get(word, ())}):
            rhs = self.grammar.rules[rule].rhs
            if all(symbol < category_count or symbol in word_symbols for symbol in rhs):
                end_nodes[rule] = insert_rhs(trie, [word_symbols.get(symbol, symbol) for symbol in rhs])[-1]
        if not end_nodes:
            return None
        rules = list(end_nodes)
        parents, symbols = np.array(list(trie)).T.copy()
        return SentenceRules(
            parents, symbols, self.lhs[rules], np.array(list(end_nodes.values())), self.scores[rules]
        )

    def _backtrace(self, rules: SentenceRules, chart: ViterbiChart, words: Sequence[str]) -> Analysis:
        """Builds the best tree. It uses no recursion, since a tree may be as deep as its sentence is long."""
        grammar = self.grammar
        root = Constituent(grammar.start, 0, len(words))
        queue = [root]
        children: dict[Constituent, list[Constituent]] = {}  # Parents come before their children.
        score = 0.0
        for constituent in queue:
            symbol, start, end = constituent
            if symbol < len(grammar.categories):
                rule = chart.best_rules[start, end, symbol]
                children[constituent] = _best_children(rules, chart, rules.end_nodes[rule], start, end)
                queue += children[constituent]
                score += rules.scores[rule]
        trees: dict[Constituent, Tree] = {}
        for parent in reversed(children):
            subtrees = (trees[child] if child in trees else words[child.start] for child in children[parent])
            trees[parent] = Tree(grammar.categories[parent.symbol], tuple(subtrees))
        if grammar.has_added_root:
            root = children[root][0]
        return Analysis(trees[root], float(score / np.log(2)))


def _best_children(
    rules: SentenceRules, chart: ViterbiChart, node: int, start: int, end: int
) -> list[Constituent]:
    """Returns the constituents that give a trie node its best score over a span, from left to right."""
    children = []
    while rules.parents[node] != NONE:
        parent, symbol = rules.parents[node], rules.symbols[node]
        left_scores = chart.node_scores[start, start + 1 : end, parent]
        right_scores = chart.symbol_scores[start + 1 : end, end, symbol]
        middle = start + 1 + int((left_scores + right_scores).argmax())
        children.append(Constituent(symbol, middle, end))
        node, end = parent, middle
    children.append(Constituent(rules.symbols[node], start, end))
    return children[::-1]


@jit
def _fill_chart(rules: SentenceRules, leaves: np.ndarray, symbol_count: int) -> ViterbiChart:
    """Runs CKY over a sentence whose words' symbols are `leaves`."""
    parents, symbols, lhs, end_nodes, rule_scores = rules
    positions = len(leaves) + 1
    symbol_scores = np.full((positions, positions, symbol_count), -np.inf, np.float32)
    node_scores = np.full((positions, positions, len(symbols)), -np.inf, np.float32)
    best_rules = np.zeros(symbol_scores.shape, np.int32)
    first_nodes = np.flatnonzero(parents == NONE)
    later_nodes = np.flatnonzero(parents != NONE)
    for end in range(1, positions):
        symbol_scores[end - 1, end, leaves[end - 1]] = 0
        for start in range(end - 1, -1, -1):
            span_nodes, span_symbols = node_scores[start, end], symbol_scores[start, end]
            for middle in range(start + 1, end):
                left, right = node_scores[start, middle], symbol_scores[middle, end]
                for node in later_nodes:
                    span_nodes[node] = max(span_nodes[node], left[parents[node]] + right[symbols[node]])
            changed = True
            while changed:  # Unary rules feed each other, so repeat until no score improves.
                changed = False
                for node in first_nodes:
                    span_nodes[node] = span_symbols[symbols[node]]
                for rule in range(len(lhs)):
                    score = np.float32(span_nodes[end_nodes[rule]] + rule_scores[rule])
                    if score > span_symbols[lhs[rule]]:
                        span_symbols[lhs[rule]] = score
                        best_rules[start, end, lhs[rule]] = rule
                        changed = True
    return ViterbiChart(symbol_scores, node_scores, best_rules)

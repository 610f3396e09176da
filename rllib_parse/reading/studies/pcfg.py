"""The baseline for a wide-coverage reader: the best parse under the treebank PCFG of its train split."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rllib_parse.corpora.tree import Tree
from rllib_parse.corpora.treebank.factoring import collapsed
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.utils.compiled import NONE, compiled

UNSEEN = 0.5  # The count of a lexical entry that the open vocabulary added, but no tree has.


class TreebankPCFG:
    """Relative frequencies of the trees' own flat rules, with the reader's open vocabulary.

    Right sides share their beginnings in a trie, which binarises the rules and changes no probability.
    """

    def __init__(self, trees: Sequence[Tree]) -> None:
        trees = [collapsed(tree) for tree in trees]
        self.grammar = grammar = Grammar.induce(trees, open_vocabulary=True)
        number = grammar.category_numbers
        counts: Counter[tuple[int, tuple[int, ...]]] = Counter()
        for tree in trees:
            for label, children in tree.subtrees():
                rhs = (grammar.encode([c])[0] if isinstance(c, str) else number[c.label] for c in children)
                counts[number[label], tuple(rhs)] += 1
            if grammar.has_added_root:
                counts[grammar.start, (number[tree.label],)] += 1
        weights = np.array([counts.get(rule, UNSEEN) for rule in grammar.rules], float)
        self.lhs = np.array([rule.lhs for rule in grammar.rules])
        self.scores = np.log(weights / np.bincount(self.lhs, weights)[self.lhs])
        self._trie: dict[tuple[int, int], int] = {}  # Nodes, by the node before and the last symbol.
        self._ends: dict[int, int] = {}  # By rule that holds no word: its node.
        self._by_word: dict[int, list[int]] = {}
        for rule, (_, symbols) in enumerate(grammar.rules):
            if max(symbols) < len(number):
                self._ends[rule] = _inserted(self._trie, symbols)
            else:
                self._by_word.setdefault(max(symbols), []).append(rule)

    def best_parse(self, words: Sequence[str]) -> Tree | None:
        grammar, sentence = self.grammar, self.grammar.encode(words)
        size = len(grammar.categories)
        # Words become the symbols after the categories, so that only this sentence's entries are in play.
        local = {int(word): size + place for place, word in enumerate(np.unique(sentence))}
        trie, rules, ends = dict(self._trie), list(self._ends), list(self._ends.values())
        for rule in sorted({rule for word in local for rule in self._by_word.get(word, ())}):
            if all(symbol < size or symbol in local for symbol in grammar.rules[rule].rhs):
                rules.append(rule)
                ends.append(
                    _inserted(trie, [local.get(symbol, symbol) for symbol in grammar.rules[rule].rhs])
                )
        before, last = np.array(list(trie)).T.copy()
        lhs, scores, nodes = self.lhs[rules], self.scores[rules], np.array(ends)
        leaves = np.array([local[word] for word in sentence.tolist()])
        symbols, prefixes, best = _viterbi(before, last, lhs, nodes, scores, leaves, size + len(local))

        def tree(symbol: int, start: int, end: int) -> Tree | str:
            if symbol >= size:
                return words[start]
            node, children = nodes[best[start, end, symbol]], []
            while before[node] != NONE:
                splits = (
                    prefixes[start, start + 1 : end, before[node]] + symbols[start + 1 : end, end, last[node]]
                )
                middle = start + 1 + int(splits.argmax())
                children.append(tree(last[node], middle, end))
                node, end = before[node], middle
            return Tree(grammar.categories[symbol], (tree(last[node], start, end), *reversed(children)))

        if symbols[0, len(words), grammar.start] == -np.inf:
            return None
        root = tree(grammar.start, 0, len(words))
        return root.children[0] if grammar.has_added_root else root  # type: ignore[return-value, union-attr]


def _inserted(trie: dict[tuple[int, int], int], symbols: Sequence[int]) -> int:
    node = NONE
    for symbol in symbols:
        node = trie.setdefault((node, symbol), len(trie))
    return node


@compiled
def _viterbi(
    before: np.ndarray,
    last: np.ndarray,
    lhs: np.ndarray,
    nodes: np.ndarray,
    scores: np.ndarray,
    leaves: np.ndarray,
    symbol_count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By span: each symbol's best score, each trie node's, and each category's best rule."""
    positions = len(leaves) + 1
    symbols = np.full((positions, positions, symbol_count), -np.inf, np.float32)
    prefixes = np.full((positions, positions, len(last)), -np.inf, np.float32)
    best, firsts, laters = (
        np.zeros(symbols.shape, np.int32),
        np.flatnonzero(before == NONE),
        np.flatnonzero(before != NONE),
    )
    for end in range(1, positions):
        symbols[end - 1, end, leaves[end - 1]] = 0
        for start in range(end - 1, -1, -1):
            own, found = prefixes[start, end], symbols[start, end]
            for middle in range(start + 1, end):
                left, right = prefixes[start, middle], symbols[middle, end]
                for node in laters:
                    own[node] = max(own[node], left[before[node]] + right[last[node]])
            changed = True
            while changed:  # Unary rules feed each other.
                changed = False
                for node in firsts:
                    own[node] = found[last[node]]
                for rule in range(len(lhs)):
                    score = np.float32(own[nodes[rule]] + scores[rule])
                    if score > found[lhs[rule]]:
                        found[lhs[rule]], best[start, end, lhs[rule]], changed = score, rule, True
    return symbols, prefixes, best

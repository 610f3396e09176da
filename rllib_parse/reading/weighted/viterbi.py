"""The likeliest parse under a probabilistic grammar."""

from collections.abc import Iterator, Sequence

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.reading.protocol import Analysis
from rllib_parse.reading.weighted.chart import Trie, inserted
from rllib_parse.utils.compiled import NONE, jit


class ViterbiParser:
    def __init__(self, grammar: Grammar) -> None:
        self.grammar, self.lhs = grammar, np.array([rule.lhs for rule in grammar.rules])
        with np.errstate(divide="ignore"):
            self.scores = np.log(grammar.weights)
        self._trie: Trie = {}
        self._ends: dict[int, int] = {}  # By rule that holds no word: its node.
        self._by_word: dict[int, list[int]] = {}
        for rule, (_, symbols) in enumerate(grammar.rules):
            if max(symbols) < len(grammar.categories):
                self._ends[rule] = inserted(self._trie, symbols)[-1]
            else:
                self._by_word.setdefault(max(symbols), []).append(rule)

    def best_parse(self, words: Sequence[str]) -> Analysis | None:
        grammar, sentence = self.grammar, self.grammar.encode(words)
        size = len(grammar.categories)
        # Words become the symbols after the categories, so that only this sentence's entries are in play.
        local = {int(word): size + place for place, word in enumerate(np.unique(sentence))}
        trie, rules, ends = dict(self._trie), list(self._ends), list(self._ends.values())
        for rule in sorted({rule for word in local for rule in self._by_word.get(word, ())}):
            if all(symbol < size or symbol in local for symbol in grammar.rules[rule].rhs):
                rules.append(rule)
                ends.append(inserted(trie, [local.get(part, part) for part in grammar.rules[rule].rhs])[-1])
        if not rules:
            return None
        before, last = np.array(list(trie)).T.copy()
        lhs, scores, nodes = self.lhs[rules], self.scores[rules], np.array(ends)
        leaves = np.array([local[word] for word in sentence.tolist()])
        symbols, prefixes, best = _viterbi(before, last, lhs, nodes, scores, leaves, size + len(local))

        if symbols[0, len(words), grammar.start] == -np.inf:
            return None

        def children(node: int, start: int, end: int) -> Iterator[tuple[int, int, int]]:
            """The symbols and spans on the best way to a node, from the last back."""
            while before[node] != NONE:
                splits = (
                    prefixes[start, start + 1 : end, before[node]] + symbols[start + 1 : end, end, last[node]]
                )
                middle = start + 1 + int(splits.argmax())
                yield last[node], middle, end
                node, end = before[node], middle
            yield last[node], start, end

        # With no recursion, since a tree may be as deep as its sentence is long. Children follow parents.
        spans, parts, score = [(grammar.start, 0, len(words))], {}, 0.0
        for symbol, start, end in spans:
            if symbol < size:
                rule = best[start, end, symbol]
                parts[symbol, start, end] = list(children(nodes[rule], start, end))[::-1]
                spans += parts[symbol, start, end]
                score += scores[rule]
        trees: dict[tuple[int, int, int], Tree] = {}
        for span in reversed(parts):
            below = (trees[part] if part in trees else words[part[1]] for part in parts[span])
            trees[span] = Tree(grammar.categories[span[0]], tuple(below))
        root = parts[spans[0]][0] if grammar.has_added_root else spans[0]
        return Analysis(trees[root], float(score / np.log(2)))


@jit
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

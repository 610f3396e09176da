"""The baseline for a wide-coverage reader: the treebank PCFG of its train split."""

from collections import Counter
from collections.abc import Sequence

from rllib_parse.corpora.tree import Tree
from rllib_parse.corpora.treebank.factoring import collapsed
from rllib_parse.families.chart.grammar.grammar import Grammar

UNSEEN = 0.5  # The count of a lexical entry that the open vocabulary added, but no tree has.


def treebank_pcfg(trees: Sequence[Tree]) -> Grammar:
    """Relative frequencies of the trees' own flat rules, with the reader's open vocabulary."""
    trees = [collapsed(tree) for tree in trees]
    grammar = Grammar.induce(trees, open_vocabulary=True)
    number = grammar.category_numbers
    counts: Counter[tuple[int, tuple[int, ...]]] = Counter()
    for tree in trees:
        for label, children in tree.subtrees():
            rhs = (grammar.encode([c])[0] if isinstance(c, str) else number[c.label] for c in children)
            counts[number[label], tuple(rhs)] += 1
        if grammar.has_added_root:
            counts[grammar.start, (number[tree.label],)] += 1
    return grammar.weighted([counts.get(rule, UNSEEN) for rule in grammar.rules])

"""Transforms treebank trees into the form that grammars are induced from.

Normalising removes empty elements, indices, wrappers and punctuation. Left factoring makes trees binary,
which lets a parser name a phrase without guessing the children that it has not yet read.
"""

import re
from functools import cache

from rllib_parse.data.brackets import WRAPPERS
from rllib_parse.data.tree import Tree

UNSPOKEN_LABELS = frozenset({"-NONE-", "CODE", "SU"})  # Traces and transcribers' marks.
METADATA_LABELS = frozenset({"ID", "METADATA"})  # Siblings of the sentence, in the Penn historical corpora.
PUNCTUATION_LABELS = frozenset(
    {".", ",", ":", "-LRB-", "-RRB-", "-LSB-", "-RSB-", "-LCB-", "-RCB-", "HYPH", "NFP", "``", "''"}
)
ADJUNCT_TAGS = frozenset({"ADV", "TMP", "LOC", "MNR", "PRP", "DIR", "BNF", "EXT"})
# Marks the nodes that factoring adds: "NP rest" holds an NP's later children. No treebank label has a space.
REST_SUFFIX = " rest"


def normalise(tree: Tree, keep_punctuation: bool = False) -> Tree | None:
    """Returns the tree without its wrapper, unspoken elements, indices and, by default, punctuation.

    Returns None if no word is left, or if the wrapper holds several trees.
    """
    root: Tree | str | None = _prune_root(tree, keep_punctuation)
    while isinstance(root, Tree) and root.label in WRAPPERS:
        root = root.children[0] if len(root.children) == 1 else None
    return root if isinstance(root, Tree) else None


def has_words(tree: Tree, keep_punctuation: bool) -> bool:
    """Returns whether any word survives the pruning that `normalise` does."""
    return _prune_root(tree, keep_punctuation) is not None


def _prune_root(tree: Tree, keep_punctuation: bool) -> Tree | None:
    """Prunes a whole tree, and drops any metadata that its wrapper holds."""
    if tree.label in WRAPPERS:
        children = (
            child for child in tree.children if isinstance(child, str) or child.label not in METADATA_LABELS
        )
        tree = Tree(tree.label, tuple(children))
    return _prune(tree, keep_punctuation)


def _prune(tree: Tree, keep_punctuation: bool) -> Tree | None:
    """Removes unspoken elements, punctuation and indices, and then any node that has no children left."""
    if tree.label in UNSPOKEN_LABELS:
        return None
    # A punctuation label is removed only directly above a word. A phrase may have one and hold real words.
    has_removed_label = not keep_punctuation and tree.label in PUNCTUATION_LABELS
    if has_removed_label and all(isinstance(child, str) for child in tree.children):
        return None
    children = []
    for child in tree.children:
        pruned = child if isinstance(child, str) else _prune(child, keep_punctuation)
        if pruned is not None:
            children.append(pruned)
    return Tree(_without_indices(tree.label), tuple(children)) if children else None


@cache
def _without_indices(label: str) -> str:
    """Turns NP-SBJ-1 or NP-SBJ=2 into NP-SBJ."""
    return re.sub(r"(?<=.)(?:[-=]\d+)+$", "", label)


def bare_category(label: str) -> str:
    """Returns a label without its function tags: NP for NP-SBJ. A label such as -LRB- stays whole."""
    return label if label.startswith("-") else label.partition("-")[0]


def strip_function_tags(tree: Tree) -> Tree:
    """Returns a copy of `tree` whose labels have no function tags: NP for NP-SBJ."""
    children = [child if isinstance(child, str) else strip_function_tags(child) for child in tree.children]
    return Tree(bare_category(tree.label), tuple(children))


def has_adjunct(tree: Tree) -> bool:
    """Returns whether any node is an ADVP, or has an adverbial function tag such as TMP."""
    for node in tree.subtrees():
        category, *function_tags = node.label.split("-")
        if category == "ADVP" or not ADJUNCT_TAGS.isdisjoint(function_tags):
            return True
    return False


def collapsed(tree: Tree) -> Tree:
    """Returns the tree with each unary chain of one label, such as `NP -> NP`, reduced to a single node."""
    children = tuple(child if isinstance(child, str) else collapsed(child) for child in tree.children)
    if len(children) == 1 and isinstance(children[0], Tree) and children[0].label == tree.label:
        return children[0]
    return Tree(tree.label, children)


def factored(tree: Tree) -> Tree:
    """Returns the left-factored tree: `A -> X Y Z` becomes `A -> X (A rest -> Y (A rest -> Z))`."""
    first, *others = (child if isinstance(child, str) else factored(child) for child in tree.children)
    rest: tuple[Tree, ...] = ()
    for child in reversed(others):
        rest = (Tree(tree.label + REST_SUFFIX, (child, *rest)),)
    return Tree(tree.label, (first, *rest))


def spliced(children: list[Tree | str]) -> tuple[Tree | str, ...]:
    """Undoes one level of factoring: if the last child is a "rest" node, its children take its place.

    Applied to each node from the bottom up, it restores the original tree.
    """
    last = children[-1]
    if isinstance(last, Tree) and last.label.endswith(REST_SUFFIX):
        return (*children[:-1], *last.children)
    return tuple(children)

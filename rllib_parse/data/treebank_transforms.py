"""Left factoring, which lets a parser name a phrase without guessing its unread children.

Brings treebank trees to the form that grammars are induced from.
"""

import re
from functools import cache

from rllib_parse.data.brackets import WRAPPERS
from rllib_parse.data.tree import Tree

NOT_SPOKEN = frozenset({"-NONE-", "CODE", "SU"})
BOOKKEEPING = frozenset({"ID", "METADATA"})  # Beside the sentence, in the Penn historical corpora.
PUNCTUATION = frozenset(
    {".", ",", ":", "-LRB-", "-RRB-", "-LSB-", "-RSB-", "-LCB-", "-RCB-", "HYPH", "NFP", "``", "''"}
)
_BOTH = NOT_SPOKEN | PUNCTUATION
ADJUNCT_TAGS = frozenset({"ADV", "TMP", "LOC", "MNR", "PRP", "DIR", "BNF", "EXT"})


def normalise(tree: Tree, keep_punctuation: bool = False) -> Tree | None:
    """The pruned and unwrapped tree, or None if its wrapper is left with several children or none."""
    root: Tree | str | None = _pruned(tree, keep_punctuation)
    while isinstance(root, Tree) and root.label in WRAPPERS:
        root = root.children[0] if len(root.children) == 1 else None
    return root if isinstance(root, Tree) else None


def has_words(tree: Tree, keep_punctuation: bool) -> bool:
    return _pruned(tree, keep_punctuation) is not None


def _pruned(tree: Tree, keep_punctuation: bool) -> Tree | None:
    if tree.label in WRAPPERS:
        kept = (one for one in tree.children if isinstance(one, str) or one.label not in BOOKKEEPING)
        tree = Tree(tree.label, tuple(kept))
    return _prune(tree, NOT_SPOKEN if keep_punctuation else _BOTH)


def _prune(tree: Tree, removed: frozenset[str]) -> Tree | None:
    # A phrase that has a sign's label still has words.
    if tree.label in NOT_SPOKEN or (tree.label in removed and all(isinstance(c, str) for c in tree.children)):
        return None
    children = []
    for child in tree.children:
        kept = child if isinstance(child, str) else _prune(child, removed)
        if kept is not None:
            children.append(kept)
    return Tree(_without_indices(tree.label), tuple(children)) if children else None


@cache
def _without_indices(label: str) -> str:
    return re.sub(r"(?<=.)(?:[-=]\d+)+$", "", label)


def bare_category(label: str) -> str:
    return label if label.startswith("-") else label.partition("-")[0]


def strip_function_tags(tree: Tree) -> Tree:
    children = [child if isinstance(child, str) else strip_function_tags(child) for child in tree.children]
    return Tree(bare_category(tree.label), tuple(children))


def has_adjunct(tree: Tree) -> bool:
    for node in tree.subtrees():
        category, *function_tags = node.label.split("-")
        if category == "ADVP" or not ADJUNCT_TAGS.isdisjoint(function_tags):
            return True
    return False


REST = " rest"  # "NP rest" is an NP's children after some earlier one. No treebank label holds a space.


def collapsed(tree: Tree) -> Tree:
    """The tree with no node whose only child has its label."""
    children = tuple(child if isinstance(child, str) else collapsed(child) for child in tree.children)
    is_repeat = len(children) == 1 and isinstance(children[0], Tree) and children[0].label == tree.label
    return children[0] if is_repeat else Tree(tree.label, children)  # type: ignore[return-value]


def factored(tree: Tree) -> Tree:
    """`A -> X Y Z` becomes `A -> X (A rest -> Y (A rest -> Z))`."""
    first, *others = (child if isinstance(child, str) else factored(child) for child in tree.children)
    rest: tuple[Tree, ...] = ()
    for child in reversed(others):
        rest = (Tree(tree.label + REST, (child, *rest)),)
    return Tree(tree.label, (first, *rest))


def spliced(children: list[Tree | str]) -> tuple[Tree | str, ...]:
    """A node's children with the factoring undone, if it has been undone beneath them."""
    last = children[-1]
    is_rest = isinstance(last, Tree) and last.label.endswith(REST)
    return (*children[:-1], *last.children) if is_rest else tuple(children)  # type: ignore[union-attr]

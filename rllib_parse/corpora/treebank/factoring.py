"""Left factoring, which lets a parser name a phrase without guessing its unread children."""

from rllib_parse.corpora.tree import Tree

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

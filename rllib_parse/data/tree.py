"""Constituency trees, as named tuples. NLTK's class is not used, because importing NLTK takes seconds."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

Brackets = Counter[tuple[str, int, int]]  # How many nodes have each (label, start, end).
_BARE_BRACKET = re.compile(r"(?<!\\)[()]")


class Tree(NamedTuple):
    """A node of a constituency tree. Each child is a subtree or a word."""

    label: str
    children: tuple["Tree | str", ...]

    def walk(self) -> Iterator["Tree | str | None"]:
        """Yields the nodes and words in reading order, and None where a node closes. It does not recurse."""
        pending: list[Tree | str | None] = [self]
        while pending:
            node = pending.pop()
            yield node
            if isinstance(node, Tree):
                pending.append(None)
                pending.extend(reversed(node.children))

    def subtrees(self) -> Iterator["Tree"]:
        return (node for node in self.walk() if isinstance(node, Tree))

    def words(self) -> tuple[str, ...]:
        return tuple(node for node in self.walk() if isinstance(node, str))

    def height(self) -> int:
        """Returns the number of levels. As in NLTK, the words count as one."""
        height = 1
        level = [self]
        while level:
            height += 1
            level = [child for node in level for child in node.children if isinstance(child, Tree)]
        return height

    def brackets(self) -> Brackets:
        """Returns the (label, start, end) of every node except the part-of-speech tags."""
        brackets: Brackets = Counter()
        open_nodes = []
        position = 0
        for node in self.walk():
            if isinstance(node, Tree):
                open_nodes.append((node, position))
            elif node is not None:
                position += 1
            else:
                (label, children), start = open_nodes.pop()
                if len(children) > 1 or isinstance(children[0], Tree):
                    brackets[label, start, position] += 1
        return brackets

    def __str__(self) -> str:
        """Returns the tree in bracket notation, on one line, with any bracket in a word escaped."""
        text = ""
        pending: list[Iterator[Tree | str]] = [iter((self,))]
        while pending:
            for node in pending[-1]:
                if isinstance(node, str):
                    has_bracket = "(" in node or ")" in node
                    text += " " + (_BARE_BRACKET.sub(r"\\\g<0>", node) if has_bracket else node)
                else:
                    text += " (" + node.label
                    pending.append(iter(node.children))
                    break
            else:
                pending.pop()
                text += (
                    " )" if text[-1] == "\\" else ")"
                )  # A word's last backslash must not escape the bracket.
        return text[1:-1]

    @classmethod
    def from_lists(cls, nested: list) -> "Tree":
        """Rebuilds a tree from the nested lists that JSON turns it into."""
        label, children = nested
        subtrees = [child if isinstance(child, str) else cls.from_lists(child) for child in children]
        return cls(label, tuple(subtrees))

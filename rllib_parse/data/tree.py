"""Constituency trees. They are plain tuples, because importing NLTK takes seconds."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_BARE_BRACKET = re.compile(r"(?<!\\)[()]")


class Tree(NamedTuple):
    label: str
    children: tuple["Tree | str", ...]

    def walk(self) -> Iterator["Tree | str | None"]:
        """Nodes and words in reading order, with None where a node closes. It needs no recursion."""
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
        """As in NLTK: the words count as a level."""
        height, level = 1, [self]
        while level:
            height += 1
            level = [child for node in level for child in node.children if isinstance(child, Tree)]
        return height

    def brackets(self) -> Counter[tuple[str, int, int]]:
        """The (label, start, end) of every node but the part-of-speech ones."""
        found: Counter[tuple[str, int, int]] = Counter()
        open_nodes, position = [], 0
        for node in self.walk():
            if isinstance(node, Tree):
                open_nodes.append((node, position))
            elif node is not None:
                position += 1
            else:
                (label, children), start = open_nodes.pop()
                if len(children) > 1 or isinstance(children[0], Tree):
                    found[label, start, position] += 1
        return found

    def __str__(self) -> str:
        text = ""
        pending: list[Iterator[Tree | str]] = [iter((self,))]
        while pending:
            for node in pending[-1]:
                if isinstance(node, str):
                    text += " " + (
                        _BARE_BRACKET.sub(r"\\\g<0>", node) if "(" in node or ")" in node else node
                    )
                else:
                    text += " (" + node[0]
                    pending.append(iter(node[1]))
                    break
            else:
                pending.pop()
                text += " )" if text[-1] == "\\" else ")"
        return text[1:-1]

    @classmethod
    def from_lists(cls, nested: list) -> "Tree":
        """Rebuilds a tree that went through JSON."""
        label, children = nested
        return cls(label, tuple([c if isinstance(c, str) else cls.from_lists(c) for c in children]))

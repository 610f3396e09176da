"""Rules' right sides that share their beginnings. That binarises the rules, and changes no probability."""

from collections.abc import Sequence

from rllib_parse.utils.compiled import NONE

Trie = dict[tuple[int, int], int]  # Nodes, by the node before, or `NONE`, and the last symbol.


def inserted(trie: Trie, symbols: Sequence[int]) -> list[int]:
    """Adds a right side, and returns the node after each of its symbols."""
    path = [NONE]
    for symbol in symbols:
        path.append(trie.setdefault((path[-1], symbol), len(trie)))
    return path[1:]

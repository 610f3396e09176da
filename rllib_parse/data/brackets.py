"""Reads bracketed treebank text, and recovers from unbalanced trees."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from rllib_parse.data.tree import Tree
from rllib_parse.utils.errors import InputError, warn

WRAPPERS = frozenset({"", "ROOT", "TOP"})

# Only ASCII spaces part tokens, so that a word keeps its non-breaking spaces.
_WORD = r"(?:[^\s()\\]+|\\[()]?)+"
# The ways to read a tree, in the order that they are tried. In `(-LRB- ()` the bracket is the word, and in
# `(SYM \)` the backslash is. That shows only in that the tree is otherwise broken.
_TOKENS = [
    re.compile(pattern, re.ASCII)
    for pattern in (rf"[()]|{_WORD}", r"[()]|[^\s()]+", rf"(?<=[^\s()] )[()]\)|[()]|{_WORD}")
]
_NUMBERING = r"[^\s()\d]*+\d[^\s()]*+\)?\s*+"  # As in `12. (S` or `wsj_0001:3 (S`.
_NUMBERED = re.compile(rf"\s*(?![#;%/*]){_NUMBERING}(?=\([^\s()]*\s*(?:\(|$))")
_OPENING_LABEL = re.compile(r"\s*\(\s*([^\s()]*)")
_TREE_LIKE = re.compile(r"\([^\s()]*\s*\([^\s()]+\s")
_COMMENT_MARKS = ("#", "*x*", ";", "%", "//")
_CONLL_ROW = re.compile(r"^\d+\t(?:[^\t\n]*\t){8}", re.MULTILINE)


@dataclass
class Treebank:
    """The trees of one file, and how many more could not be read: unbalanced, or with an empty node."""

    trees: list[Tree] = field(default_factory=list)
    unbalanced: int = 0


def read_treebank(text: str, name: str, *, strict: bool = False, max_depth: int = 200) -> Treebank:
    if _CONLL_ROW.search(text):
        raise InputError(
            f"{name}: found CoNLL-U dependency rows, not bracketed constituency trees (see --env)"
        )
    complain = _refuse if strict else warn
    lines, treebank, row = text.split("\n"), Treebank(), 0
    never_closed: set[int] | None = None  # Without it, each unclosed tree would be read to the file's end.
    while row < len(lines):
        line = _unnumbered(lines[row]).lstrip()
        if not line.startswith(("(", ")")):
            if _TREE_LIKE.search(line) and not line.startswith(_COMMENT_MARKS):
                complain(f"{name}, line {row + 1}: text stands before the brackets, so this is no tree")
            row += 1
            continue
        group = None if never_closed and row in never_closed else _best_group(lines, row)
        if group is None:
            if never_closed is None:
                never_closed = set.intersection(*(_rows_never_closed(lines, token) for token in _TOKENS))
            complain(f"{name}, line {row + 1}: unbalanced brackets, so this tree cannot be read")
            treebank.unbalanced += 1
            row = _next_opening(lines, row)
            continue
        if group.depth > max_depth:
            raise InputError(
                f"{name}, line {row + 1}: a tree {group.depth} levels deep is past the limit of "
                f"{max_depth} (--max-depth)"
            )
        if group.empty_node and group.depth > 1:
            complain(f"{name}, {group.empty_node} has no word, so this tree cannot be read. Write (TAG word)")
            treebank.unbalanced += 1
        elif not group.empty_node:  # Otherwise it is a remark in brackets, such as `(C) 1995`.
            treebank.trees += group.trees
            if group.stray:
                complain(f"{name}, {group.stray} stands outside the tree's brackets, and is left out")
        elif len(group.trees) > 1 or not group.stray:
            complain(f"{name}, {group.empty_node} has no word, and is left out with its line")
        row = group.next_row
    return treebank


def _refuse(message: str) -> None:
    raise InputError(message)


@dataclass
class _Group:
    trees: list[Tree]
    depth: int
    next_row: int
    empty_node: str = ""  # The first one, with its line.
    stray: str = ""  # The first word outside the brackets, likewise.


def _best_group(lines: list[str], first: int) -> _Group | None:
    """The first reading with no fault, or else the first that balances."""
    balanced = None
    for token in _TOKENS:
        if (group := _read_group(lines, first, token)) and not group.empty_node:
            return group
        balanced = balanced or group
    return balanced


def _read_group(lines: list[str], first: int, token: re.Pattern[str]) -> _Group | None:
    """The tree that opens on line `first` and any that trail it, or None if they do not balance.

    One bracket too many closes a tree early, and its remaining branches then look like trees. Reading
    them as a group keeps those pieces out of the corpus.
    """
    group = _Group([], 0, first)
    open_nodes: list[list] = []  # Each holds a label and then the children so far.
    wants_label = False
    for row in _rows_of_group(lines, first, open_nodes):
        for text in token.findall(lines[row] if open_nodes else _unnumbered(lines[row])):
            if text == "(":
                open_nodes.append([""])
                if len(open_nodes) > group.depth:
                    group.depth = len(open_nodes)
            elif text in (")", "()", "))"):
                if not open_nodes:
                    return None
                label, *children = open_nodes.pop()
                if text != ")" and children:
                    return None
                children += text[:-1]
                if not (children or group.empty_node):
                    group.empty_node = f"line {row + 1}: the node ({label[:40]})"
                tree = Tree(label, tuple(children))
                if open_nodes:
                    open_nodes[-1].append(tree)
                else:
                    group.trees.append(tree)
            elif wants_label:
                open_nodes[-1][0] = text
            elif open_nodes:
                open_nodes[-1].append(text)
            elif text.startswith(_COMMENT_MARKS):
                break
            elif not group.stray:
                group.stray = f"line {row + 1}: {text[:40]!r}"
            wants_label = text == "("
        group.next_row = row + 1
    return None if open_nodes else group


def _rows_never_closed(lines: list[str], token: re.Pattern[str]) -> set[int]:
    """The rows whose first bracket nothing closes."""
    opened: list[int | None] = []
    for row, line in enumerate(lines):
        for place, text in enumerate(token.findall(_unnumbered(line))):
            if text == "(":
                opened.append(None if place else row)
            elif text in (")", "()", "))") and opened:
                opened.pop()
    return {row for row in opened if row is not None}


def _rows_of_group(lines: list[str], first: int, open_nodes: list[list]) -> Iterator[int]:
    """The rows to read, which depend on whether the reader still has `open_nodes` after each."""
    indent, root = _indent(lines[first]), _opening_label(lines[first])
    is_indented = False
    yield first
    for row in range(first + 1, len(lines)):
        line = lines[row]
        if open_nodes and is_indented and line.startswith(" " * (indent + 1)):
            yield row  # Most lines are these, and need no closer look.
            continue
        label = _opening_label(line)
        is_outermost = label is not None and _indent(line) <= indent
        if not open_nodes:
            is_branch = label is not None and not is_outermost and label not in WRAPPERS
            if not (is_branch or line.lstrip().startswith(")")):
                return
        elif is_outermost:
            # Real files continue trees at the margin, so only a line that looks like a root ends one.
            margin_is_telling = is_indented or lines[first].rstrip().endswith(")")
            if label in WRAPPERS or (label == root and margin_is_telling):
                return
        is_indented = is_indented or (label is not None and not is_outermost)
        yield row


def _next_opening(lines: list[str], first: int) -> int:
    """Where reading resumes: the next `(` indented no further than the broken tree's."""
    indent = _indent(lines[first])
    rows = range(first + 1, len(lines))
    return next(
        (r for r in rows if _opening_label(lines[r]) is not None and _indent(lines[r]) <= indent), len(lines)
    )


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs())


def _opening_label(line: str) -> str | None:
    match = _OPENING_LABEL.match(line) or _OPENING_LABEL.match(_unnumbered(line))
    return match[1] if match else None


def _unnumbered(line: str) -> str:
    return line[match.end() :] if (match := _NUMBERED.match(line)) else line

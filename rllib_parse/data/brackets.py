"""Reads trees in Penn Treebank bracket notation, and skips broken ones without losing their neighbours.

The text is read in *groups* of lines. A group starts at a line that opens a tree, and ends where the brackets
balance and no stray branch follows.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rllib_parse.data.tree import Tree
from rllib_parse.utils.errors import InputError, warn

WRAPPERS = frozenset({"", "ROOT", "TOP"})  # The labels of the outer node that some treebanks add.

_WORD = r"(?:[^\s()\\]+|\\[()]?)+"
# The ways to tokenise a tree, in the order in which they are tried. A later one is used only if the earlier
# ones leave the tree broken. Only ASCII spaces separate tokens, so a word keeps its non-breaking spaces.
_TOKENISERS = [
    re.compile(rf"[()]|{_WORD}", re.ASCII),  # A backslash escapes a bracket.
    re.compile(r"[()]|[^\s()]+", re.ASCII),  # A backslash is a word, as in `(SYM \)`.
    re.compile(rf"(?<=[^\s()] )[()]\)|[()]|{_WORD}", re.ASCII),  # A bracket is a word, as in `(-LRB- ()`.
]
_CLOSING_TOKENS = (")", "()", "))")  # The last two are a bracket that is a word, and then a closing bracket.
_NUMBERING = r"[^\s()\d]*+\d[^\s()]*+\)?\s*+"  # As in `12. (S` or `wsj_0001:3 (S`.
_NUMBERED = re.compile(rf"\s*(?![#;%/*]){_NUMBERING}(?=\([^\s()]*\s*(?:\(|$))")
_OPENING_LABEL = re.compile(r"\s*\(\s*([^\s()]*)")
_TREE_LIKE = re.compile(r"\([^\s()]*\s*\([^\s()]+\s")
_COMMENT_MARKS = ("#", "*x*", ";", "%", "//")
_CONLL_ROW = re.compile(r"^\d+\t(?:[^\t\n]*\t){8}", re.MULTILINE)


@dataclass
class Treebank:
    """The trees of one file."""

    trees: list[Tree] = field(default_factory=list)
    unbalanced: int = 0  # The number of trees skipped for unbalanced brackets or for a node with no word.


@dataclass
class _Group:
    """The trees in one group of lines, and its faults."""

    next_row: int  # The index of the first line after the group.
    trees: list[Tree] = field(default_factory=list)
    depth: int = 0
    empty_node: str = ""  # Describes the first node that has no children, for a message.
    stray_word: str = ""  # Describes the first word outside the brackets, for a message.


def read_treebank(text: str, name: str, *, strict: bool = False, max_depth: int = 200) -> Treebank:
    """Reads all the trees in the text of a file, which messages call `name`.

    A broken tree is skipped with a warning, or raises InputError if `strict`. A tree that is deeper than
    `max_depth`, or text in CoNLL-U format, always raises InputError.
    """
    if _CONLL_ROW.search(text):
        raise InputError(
            f"{name}: found CoNLL-U dependency rows, not bracketed constituency trees (see --env)"
        )
    report = _raise_input_error if strict else warn
    lines = text.split("\n")
    treebank = Treebank()
    # Found at the first broken tree. Without this, each unclosed tree would be read to the end of the file.
    unclosed_rows: set[int] | None = None
    row = 0
    while row < len(lines):
        line = _without_numbering(lines[row]).lstrip()
        if not line.startswith(("(", ")")):
            if _TREE_LIKE.search(line) and not line.startswith(_COMMENT_MARKS):
                report(f"{name}, line {row + 1}: text stands before the brackets, so this is no tree")
            row += 1
            continue
        group = None if unclosed_rows and row in unclosed_rows else _best_group(lines, row)
        if group is None:
            if unclosed_rows is None:
                unclosed_rows = set.intersection(
                    *(_unclosed_rows(lines, tokeniser) for tokeniser in _TOKENISERS)
                )
            report(f"{name}, line {row + 1}: unbalanced brackets, so this tree cannot be read")
            treebank.unbalanced += 1
            row = _next_tree_row(lines, row)
            continue
        if group.depth > max_depth:
            raise InputError(
                f"{name}, line {row + 1}: a tree {group.depth} levels deep is past the limit of "
                f"{max_depth} (--max-depth)"
            )
        _add_group(treebank, group, name, report)
        row = group.next_row
    return treebank


def _raise_input_error(message: str) -> None:
    raise InputError(message)


def _add_group(treebank: Treebank, group: _Group, name: str, report: Callable[[str], None]) -> None:
    """Adds a balanced group's trees to the treebank unless a node is empty, and reports any fault."""
    if not group.empty_node:
        treebank.trees += group.trees
        if group.stray_word:
            report(f"{name}, {group.stray_word} stands outside the tree's brackets, and is left out")
    elif group.depth > 1:
        report(f"{name}, {group.empty_node} has no word, so this tree cannot be read. Write (TAG word)")
        treebank.unbalanced += 1
    elif len(group.trees) > 1 or not group.stray_word:  # Otherwise it is a remark, such as `(C) 1995`.
        report(f"{name}, {group.empty_node} has no word, and is left out with its line")


def _best_group(lines: list[str], first_row: int) -> _Group | None:
    """Tries each tokeniser. Returns the first group with no empty node, or else the first that balances."""
    first_balanced = None
    for tokeniser in _TOKENISERS:
        group = _read_group(lines, first_row, tokeniser)
        if group and not group.empty_node:
            return group
        first_balanced = first_balanced or group
    return first_balanced


def _read_group(lines: list[str], first_row: int, tokeniser: re.Pattern[str]) -> _Group | None:
    """Reads the tree that opens at `first_row` and any that trail it. Returns None if they do not balance.

    One bracket too many closes a tree early, and its remaining branches then look like trees. Reading
    them as a group keeps those pieces out of the corpus.
    """
    group = _Group(first_row)
    open_nodes: list[list] = []  # A stack. Each node is its label, followed by its children so far.
    expects_label = False
    for row in _rows_of_group(lines, first_row, open_nodes):
        for token in tokeniser.findall(lines[row] if open_nodes else _without_numbering(lines[row])):
            if token == "(":
                open_nodes.append([""])
                if len(open_nodes) > group.depth:
                    group.depth = len(open_nodes)
            elif token in _CLOSING_TOKENS:
                if not _close_node(group, open_nodes, token, row):
                    return None
            elif expects_label:
                open_nodes[-1][0] = token
            elif open_nodes:
                open_nodes[-1].append(token)
            elif token.startswith(_COMMENT_MARKS):
                break
            elif not group.stray_word:
                group.stray_word = f"line {row + 1}: {token[:40]!r}"
            expects_label = token == "("
        group.next_row = row + 1
    return None if open_nodes else group


def _close_node(group: _Group, open_nodes: list[list], token: str, row: int) -> bool:
    """Moves the innermost open node into its parent, or into `group`. Returns False if it cannot close."""
    if not open_nodes:
        return False
    label, *children = open_nodes.pop()
    if token != ")":  # The token starts with a bracket that is a word, which must be the node's only child.
        if children:
            return False
        children.append(token[0])
    if not (children or group.empty_node):
        group.empty_node = f"line {row + 1}: the node ({label[:40]})"
    siblings = open_nodes[-1] if open_nodes else group.trees
    siblings.append(Tree(label, tuple(children)))
    return True


def _unclosed_rows(lines: list[str], tokeniser: re.Pattern[str]) -> set[int]:
    """Returns the rows that start with a bracket that is never closed."""
    open_brackets: list[int | None] = []  # The row of each, or None if it is not the first token of its row.
    for row, line in enumerate(lines):
        for position, token in enumerate(tokeniser.findall(_without_numbering(line))):
            if token == "(":
                open_brackets.append(row if position == 0 else None)
            elif token in _CLOSING_TOKENS and open_brackets:
                open_brackets.pop()
    return {row for row in open_brackets if row is not None}


def _rows_of_group(lines: list[str], first_row: int, open_nodes: list[list]) -> Iterator[int]:
    """Yields the rows of a group. It watches `open_nodes`, which the caller updates as it reads each row."""
    root_indent = _indent(lines[first_row])
    root_label = _opening_label(lines[first_row])
    uses_indentation = False
    yield first_row
    for row in range(first_row + 1, len(lines)):
        line = lines[row]
        if open_nodes and uses_indentation and line.startswith(" " * (root_indent + 1)):
            yield row  # A fast path: most lines are indented continuations.
            continue
        label = _opening_label(line)
        opens_at_margin = label is not None and _indent(line) <= root_indent
        opens_indented = label is not None and not opens_at_margin
        if not open_nodes:
            is_stray_branch = opens_indented and label not in WRAPPERS
            if not (is_stray_branch or line.lstrip().startswith(")")):
                return
        elif opens_at_margin:
            # Some files continue a tree at the margin, so only a line that looks like a new root ends one.
            margin_means_root = uses_indentation or lines[first_row].rstrip().endswith(")")
            if label in WRAPPERS or (label == root_label and margin_means_root):
                return
        uses_indentation = uses_indentation or opens_indented
        yield row


def _next_tree_row(lines: list[str], broken_row: int) -> int:
    """Returns the row at which to resume after a broken tree: the next `(` that is indented no further."""
    indent = _indent(lines[broken_row])
    for row in range(broken_row + 1, len(lines)):
        if _opening_label(lines[row]) is not None and _indent(lines[row]) <= indent:
            return row
    return len(lines)


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs())


def _opening_label(line: str) -> str | None:
    """Returns the label of the node that the line starts with, which may be "". None if there is no node."""
    match = _OPENING_LABEL.match(line) or _OPENING_LABEL.match(_without_numbering(line))
    return match[1] if match else None


def _without_numbering(line: str) -> str:
    match = _NUMBERED.match(line)
    return line[match.end() :] if match else line

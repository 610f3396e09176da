"""Reads and writes CoNLL-U.

The `conllu` library names no line in its errors, and accepts rows with missing columns and heads that form
no tree. This reader also keeps every line as it was, so that a parse need change only its own columns.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rllib_parse.utils.errors import InputError, warn

ID, FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL, DEPS, MISC = range(10)
COLUMN_NAMES = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
BLANK = "_"
_NUMBER = re.compile(r"[0-9]{1,9}")
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")


class DependencyTree(NamedTuple):
    """By word. Heads count from 1, and 0 is the root. A sentence that is yet to be parsed has none."""

    words: tuple[str, ...]
    upos: tuple[str, ...]
    xpos: tuple[str, ...]
    heads: tuple[int, ...] = ()
    labels: tuple[str, ...] = ()
    lemmas: tuple[str, ...] = ()  # These two are kept only for a task with `morphology`.
    features: tuple[str, ...] = ()

    @classmethod
    def untagged(cls, words: Sequence[str]) -> "DependencyTree":
        return cls(tuple(words), (BLANK,) * len(words), (BLANK,) * len(words))

    def is_projective(self) -> bool:
        """Whether no two arcs cross, the root's included."""
        ends: list[int] = []
        arcs = [(min(word, head), max(word, head)) for word, head in enumerate(self.heads, 1)]
        for start, end in sorted(arcs, key=lambda arc: (arc[0], -arc[1])):
            while ends and ends[-1] <= start:
                ends.pop()
            if ends and ends[-1] < end:
                return False
            ends.append(end)
        return True

    def __str__(self) -> str:
        return Block([_bare_row(*word) for word in enumerate(self.words, 1)]).text(self)


class Block(NamedTuple):
    """One sentence's lines, with its comments, multiword tokens and empty nodes."""

    rows: list[list[str]]  # A comment is a row of one cell.
    place: str = ""  # Its file and first line, for messages.

    @classmethod
    def of_tokens(
        cls, spaced: Sequence[Sequence[str]], comments: Mapping[str, object], number: int
    ) -> "Block":
        """`spaced` holds the tokens of each stretch of text between spaces."""
        ours = {"sent_id": number, "text": " ".join(map("".join, spaced))}
        theirs = {"input_" * (name in ours) + name: value for name, value in comments.items()}
        rows = [[" ".join(f"# {name} = {value}".split())] for name, value in (ours | theirs).items()]
        tokens = [(token, place < len(own)) for own in spaced for place, token in enumerate(own, 1)]
        for word, (token, is_joined) in enumerate(tokens, 1):
            rows.append(_bare_row(word, token, "SpaceAfter=No" if is_joined else BLANK))
        return cls(rows, f"sentence {number}")

    def column(self, column: int) -> tuple[str, ...]:
        """Of the words alone."""
        return tuple(row[column] for row in self.rows if row[ID].isdigit())

    def unparsed(self) -> DependencyTree:
        return DependencyTree(self.column(FORM), self.column(UPOS), self.column(XPOS))

    def with_morphology(self, tree: DependencyTree) -> DependencyTree:
        return tree._replace(lemmas=self.column(LEMMA), features=self.column(FEATS))

    def tree(self) -> DependencyTree:
        return self.unparsed()._replace(heads=tuple(map(int, self.column(HEAD))), labels=self.column(DEPREL))

    def text(self, tree: DependencyTree) -> str:
        """The lines with that tree's tags and arcs, and the blank line that ends them."""
        rows = [list(row) for row in self.rows]
        columns = {UPOS: tree.upos, XPOS: tree.xpos, HEAD: tree.heads, DEPREL: tree.labels}
        for column, values in columns.items():
            for row, value in zip((row for row in rows if row[ID].isdigit()), values, strict=False):
                row[column] = str(value)
        return "".join("\t".join(row) + "\n" for row in rows) + "\n"


def _bare_row(number: int, word: str, misc: str = BLANK) -> list[str]:
    return [str(number), word, *[BLANK] * 7, misc]


def looks_like_conllu(text: str) -> bool:
    return re.search(r"^1\t[^\t\n]+(\t[^\t\n]+){8}$", text, re.MULTILINE) is not None


def read_conllu(text: str, name: str, needs_trees: bool = True) -> list[Block]:
    blocks = []
    for lines in _paragraphs(text, name):
        rows, word_lines = _checked_rows(lines, name)
        block = Block(rows, f"{name}, line {lines[0][0]}")
        if needs_trees:
            _check_tree(block, [f"{name}, line {number}" for number in word_lines])
        blocks.append(block)
    if not blocks:
        raise InputError(
            f"{name}: no sentences; found {'only comments' if text.strip() else 'an empty file'}"
        )
    return blocks


def _paragraphs(text: str, name: str) -> Iterator[list[tuple[int, str]]]:
    """Numbered lines. Comments that stand alone go with the next sentence."""
    lines: list[tuple[int, str]] = []
    has_rows = False
    for number, line in enumerate([*text.split("\n"), ""], 1):
        if line.strip():
            lines.append((number, line.strip(" \t")))
            has_rows |= not lines[-1][1].startswith("#")
        elif has_rows:
            yield lines
            lines, has_rows = [], False
    if lines:
        warn(f"{name}, line {lines[0][0]}: passed over comments that belong to no sentence")


def _checked_rows(lines: list[tuple[int, str]], name: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line number of each word."""
    rows, word_lines, covered, range_line = [], list[int](), 0, 0
    for number, line in lines:
        rows.append(row := [line] if line.startswith("#") else line.split("\t"))
        if line.startswith("#"):
            continue
        if fault := _row_fault(row, len(word_lines) + 1):
            raise InputError(f"{name}, line {number}: {fault}")
        if row[ID].isdigit():
            word_lines.append(number)
        elif span := _RANGE.fullmatch(row[ID]):
            covered, range_line = int(span[2]), number
    if covered > len(word_lines):
        raise InputError(f"{name}, line {range_line}: this multiword token runs past the sentence's end")
    if not word_lines:
        raise InputError(f"{name}, line {lines[0][0]}: this sentence has no words")
    return rows, word_lines


def _row_fault(row: list[str], next_word: int) -> str | None:
    if len(row) != len(COLUMN_NAMES):
        if row[0].startswith("("):
            return "found a bracketed tree, not CoNLL-U. Those are for --env chart"
        return f"CoNLL-U has 10 columns with tabs between them, and this line has {len(row)}: {row[0][:40]!r}"
    if "" in row:
        return f"{COLUMN_NAMES[row.index('')]} is empty; CoNLL-U writes {BLANK} for no value"
    if span := _RANGE.fullmatch(row[ID]):
        is_next = next_word == int(span[1]) < int(span[2])
        return (
            None
            if is_next
            else f"the multiword token {row[ID]} must run from word {next_word} to a later one"
        )
    if _EMPTY_NODE.fullmatch(row[ID]):
        return None
    if row[ID] != str(next_word):
        hint = ". A blank line must stand between sentences" * (row[ID] == "1")
        return f"expected the ID {next_word}, and found {row[ID][:40]!r}{hint}"
    if row[HEAD] != BLANK and not _NUMBER.fullmatch(row[HEAD]):
        return f"HEAD must be a word's number, not {row[HEAD][:40]!r}"
    return None


def _check_tree(block: Block, places: list[str]) -> None:
    if BLANK in (cells := block.column(HEAD)):
        raise InputError(f"{places[cells.index(BLANK)]}: this word has no HEAD, and a treebank needs one")
    heads, rooted = [0, *map(int, cells)], {0}
    for word, place in enumerate(places, 1):
        if heads[word] > len(places):
            raise InputError(f"{place}: HEAD is {heads[word]}, but the sentence has {len(places)} words")
        if heads[word] == 0 and heads.index(0, 1) != word:
            raise InputError(f"{place}: a second root, after word {heads.index(0, 1)}")
    for word in range(1, len(heads)):
        path = set()
        while word not in rooted:
            if word in path:
                raise InputError(f"{places[word - 1]}: following HEAD from this word leads back to it")
            path.add(word)
            word = heads[word]
        rooted |= path

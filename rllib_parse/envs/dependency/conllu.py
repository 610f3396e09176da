"""Reads and writes CoNLL-U.

The `conllu` library is not used, because its errors name no line, and it accepts rows with missing columns
and heads that form no tree. This reader also keeps every line as it was, so that writing a parse changes only
the columns that the parser fills.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rllib_parse.utils.errors import InputError, warn

ID, FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL, DEPS, MISC = range(10)
COLUMN_NAMES = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
BLANK = "_"
NO_SPACE_AFTER = "SpaceAfter=No"
_NEW_PARAGRAPH = re.compile(r"#\s*new(par|doc)\b")
_NUMBER = re.compile(r"[0-9]{1,9}")
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")


class DependencyTree(NamedTuple):
    """A sentence with its tags and arcs. Each field has an entry for each word.

    Heads count from 1, and 0 is the root. A sentence that has not been parsed has no `heads` or `labels`.
    """

    words: tuple[str, ...]
    upos: tuple[str, ...]
    xpos: tuple[str, ...]
    heads: tuple[int, ...] = ()
    labels: tuple[str, ...] = ()
    lemmas: tuple[str, ...] = ()  # `lemmas` and `features` are kept only for a task with `morphology`.
    features: tuple[str, ...] = ()

    @classmethod
    def untagged(cls, words: Sequence[str]) -> "DependencyTree":
        return cls(tuple(words), (BLANK,) * len(words), (BLANK,) * len(words))

    def is_projective(self) -> bool:
        """Returns whether no two arcs cross, counting the arc from the root."""
        enclosing_ends: list[int] = []
        spans = [(min(word, head), max(word, head)) for word, head in enumerate(self.heads, 1)]
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            while enclosing_ends and enclosing_ends[-1] <= start:
                enclosing_ends.pop()
            if enclosing_ends and enclosing_ends[-1] < end:
                return False
            enclosing_ends.append(end)
        return True

    def __str__(self) -> str:
        return Block([_bare_row(number, word) for number, word in enumerate(self.words, 1)]).text(self)


class Token(NamedTuple):
    """A token of the written text. A multiword token, such as `didn't`, has several words."""

    form: str
    words: tuple[str, ...]
    has_space_after: bool = True


def text_of(tokens: Iterable[Token]) -> str:
    """Returns the tokens as they were written, with any space after the last."""
    return "".join(f"{token.form} " if token.has_space_after else token.form for token in tokens)


class Block(NamedTuple):
    """The CoNLL-U lines of one sentence, including its comments, multiword tokens and empty nodes."""

    rows: list[list[str]]  # A comment is a row with a single cell.
    place: str = ""  # Its file and first line, for messages.

    @classmethod
    def from_tokens(cls, tokens: Sequence[Token], comments: Mapping[str, object], number: int) -> "Block":
        """Builds the block of an untagged sentence, whose `sent_id` is `number`.

        A comment that is named `sent_id` or `text` is given the prefix `input_`.
        """
        standard = {"sent_id": number, "text": text_of(tokens)}
        extra = {f"input_{name}" if name in standard else name: value for name, value in comments.items()}
        rows = [[" ".join(f"# {name} = {value}".split())] for name, value in (standard | extra).items()]
        first = 1
        for form, words, has_space_after in tokens:
            misc = BLANK if has_space_after else NO_SPACE_AFTER
            if len(words) == 1:
                rows.append(_bare_row(first, form, misc))
            else:
                rows.append(_bare_row(f"{first}-{first + len(words) - 1}", form, misc))
                rows += [_bare_row(word_number, word) for word_number, word in enumerate(words, first)]
            first += len(words)
        return cls(rows, f"sentence {number}")

    @property
    def starts_paragraph(self) -> bool:
        return any(_NEW_PARAGRAPH.match(row[ID]) for row in self.rows)

    def tokens(self) -> list[Token]:
        """Returns the sentence as it was written."""
        words = self.column(FORM)
        tokens = []
        words_read = 0
        for row in self.rows:
            span = _RANGE.fullmatch(row[ID])
            if span or row[ID] == str(words_read + 1):
                last = int(span[2] if span else row[ID])
                tokens.append(Token(row[FORM], words[words_read:last], NO_SPACE_AFTER not in row[MISC]))
                words_read = last
        return tokens

    def column(self, column: int) -> tuple[str, ...]:
        """Returns a column's value for each word, skipping comments, multiword tokens and empty nodes."""
        return tuple(row[column] for row in self.rows if row[ID].isdigit())

    def unparsed(self) -> DependencyTree:
        """Returns the words and their tags, without arcs."""
        return DependencyTree(self.column(FORM), self.column(UPOS), self.column(XPOS))

    def with_morphology(self, tree: DependencyTree) -> DependencyTree:
        return tree._replace(lemmas=self.column(LEMMA), features=self.column(FEATS))

    def tree(self) -> DependencyTree:
        return self.unparsed()._replace(heads=tuple(map(int, self.column(HEAD))), labels=self.column(DEPREL))

    def text(self, tree: DependencyTree) -> str:
        """Returns the block as CoNLL-U, with the tags and arcs of `tree` and the blank line that ends it."""
        return self._text_with({UPOS: tree.upos, XPOS: tree.xpos, HEAD: tree.heads, DEPREL: tree.labels})

    def text_without_arcs(self) -> str:
        blanks = [BLANK] * len(self.column(FORM))
        return self._text_with({HEAD: blanks, DEPREL: blanks})

    def _text_with(self, columns: Mapping[int, Sequence[object]]) -> str:
        rows = [list(row) for row in self.rows]
        word_rows = [row for row in rows if row[ID].isdigit()]
        for column, values in columns.items():
            for row, value in zip(word_rows, values, strict=False):
                row[column] = str(value)
        return "".join("\t".join(row) + "\n" for row in rows) + "\n"


def _bare_row(number: int | str, word: str, misc: str = BLANK) -> list[str]:
    return [str(number), word, *[BLANK] * 7, misc]


def looks_like_conllu(text: str) -> bool:
    """Returns whether some line of `text` is a first word in CoNLL-U: ten tab-separated fields, with ID 1."""
    return re.search(r"^1\t[^\t\n]+(\t[^\t\n]+){8}$", text, re.MULTILINE) is not None


def read_conllu(text: str, name: str, needs_trees: bool = True) -> list[Block]:
    """Returns the sentences of a CoNLL-U text, which messages refer to as `name`.

    Raises InputError, with the line number, if a row is malformed or, with `needs_trees`, if a sentence's
    heads do not form a tree.
    """
    blocks = []
    for lines in _sentence_lines(text, name):
        rows, word_lines = _checked_rows(lines, name)
        block = Block(rows, f"{name}, line {lines[0][0]}")
        if needs_trees:
            _check_tree(block, [f"{name}, line {number}" for number in word_lines])
        blocks.append(block)
    if not blocks:
        contents = "only comments" if text.strip() else "an empty file"
        raise InputError(f"{name}: no sentences; found {contents}")
    return blocks


def _sentence_lines(text: str, name: str) -> Iterator[list[tuple[int, str]]]:
    """Yields each sentence's numbered lines. Comments that stand alone go with the next sentence."""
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
    """Splits a sentence's lines into cells and validates them. Returns the rows, and each word's line."""
    rows = []
    word_lines: list[int] = []
    multiword_end = multiword_line = 0  # The last word and the line of the latest multiword token.
    for number, line in lines:
        if line.startswith("#"):
            rows.append([line])
            continue
        row = line.split("\t")
        rows.append(row)
        if error := _row_error(row, len(word_lines) + 1):
            raise InputError(f"{name}, line {number}: {error}")
        if row[ID].isdigit():
            word_lines.append(number)
        elif span := _RANGE.fullmatch(row[ID]):
            multiword_end = int(span[2])
            multiword_line = number
    if multiword_end > len(word_lines):
        raise InputError(f"{name}, line {multiword_line}: this multiword token runs past the sentence's end")
    if not word_lines:
        raise InputError(f"{name}, line {lines[0][0]}: this sentence has no words")
    return rows, word_lines


def _row_error(row: list[str], next_word: int) -> str | None:
    """Returns what is wrong with a row, if anything. `next_word` is the ID that the next word must have."""
    if len(row) != len(COLUMN_NAMES):
        if row[0].startswith("("):
            return "found a bracketed tree, not CoNLL-U. Those are for --env chart"
        return f"CoNLL-U has 10 columns with tabs between them, and this line has {len(row)}: {row[0][:40]!r}"
    if "" in row:
        return f"{COLUMN_NAMES[row.index('')]} is empty; CoNLL-U writes {BLANK} for no value"
    if span := _RANGE.fullmatch(row[ID]):
        if next_word == int(span[1]) < int(span[2]):
            return None
        return f"the multiword token {row[ID]} must run from word {next_word} to a later one"
    if _EMPTY_NODE.fullmatch(row[ID]):
        return None
    if row[ID] != str(next_word):
        hint = ". A blank line must stand between sentences" if row[ID] == "1" else ""
        return f"expected the ID {next_word}, and found {row[ID][:40]!r}{hint}"
    if row[HEAD] != BLANK and not _NUMBER.fullmatch(row[HEAD]):
        return f"HEAD must be a word's number, not {row[HEAD][:40]!r}"
    return None


def _check_tree(block: Block, places: list[str]) -> None:
    """Raises InputError unless the heads form a tree with one root. `places` locates each word."""
    head_cells = block.column(HEAD)
    if BLANK in head_cells:
        raise InputError(
            f"{places[head_cells.index(BLANK)]}: this word has no HEAD, and a treebank needs one"
        )
    heads = [0, *map(int, head_cells)]
    for word, place in enumerate(places, 1):
        if heads[word] > len(places):
            raise InputError(f"{place}: HEAD is {heads[word]}, but the sentence has {len(places)} words")
        if heads[word] == 0 and heads.index(0, 1) != word:
            raise InputError(f"{place}: a second root, after word {heads.index(0, 1)}")
    rooted = {0}  # The words that are known to lead to the root.
    for word in range(1, len(heads)):
        path = set()
        while word not in rooted:
            if word in path:
                raise InputError(f"{places[word - 1]}: following HEAD from this word leads back to it")
            path.add(word)
            word = heads[word]
        rooted |= path

"""Turns what a user gives to `parse`, whether text, a table, tokens or CoNLL-U, into CoNLL-U sentences."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from rllib_parse.core.abilities import Item, ParseRequest
from rllib_parse.core.protocol import Sentence
from rllib_parse.data.sheet_headers import PlainLines, Sheet
from rllib_parse.data.sheets import stimulus_sheet
from rllib_parse.data.tokens import BRACKETS, split_at_marks, tokens_of
from rllib_parse.envs.dependency.conllu import Block, Token, looks_like_conllu, read_conllu
from rllib_parse.envs.dependency.corpus import SUFFIXES
from rllib_parse.envs.dependency.segmenter import Segmenter
from rllib_parse.envs.dependency.vocabulary import Vocabulary
from rllib_parse.evaluation.sentences import sheet_items
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import OTHER_WORKBOOKS, WORKBOOKS, StrPath, read_text
from rllib_parse.utils.types import Results

_UNESCAPED = {escaped: bracket for bracket, escaped in BRACKETS.items()}
WRAP_WIDTHS = range(60, 121)  # The widths at which editors wrap lines.
MIN_WRAPPED_LINES = 3


def read_request(request: ParseRequest, vocabulary: Vocabulary) -> tuple[list[Block], list[Results]]:
    """Returns the request's sentences as CoNLL-U blocks, and the extra fields of each one's output row."""
    segmenter = Segmenter(vocabulary.segmenter) if vocabulary.segmenter else None
    items = list(request.items)
    file_blocks = []
    if request.file:
        conllu = _read_if_conllu(request.file, request.encoding)
        if conllu is not None:
            file_blocks = read_conllu(conllu, str(request.file), needs_trees=False)
        else:
            sheet = stimulus_sheet(Path(request.file), request.columns, request.encoding)
            items += (_wrapped_paragraphs(sheet, request.file) if segmenter else None) or sheet_items(sheet)

    blocks: list[Block] = []
    extra_fields = []
    for text, extras in items:
        for tokens in _sentences(text, segmenter, len(blocks) + 1):
            blocks.append(Block.from_tokens(tokens, extras.get("fields", {}), len(blocks) + 1))
            extra_fields.append(extras)
    return blocks + file_blocks, extra_fields + [{} for _ in file_blocks]


def _read_if_conllu(file: StrPath, encoding: str | None) -> str | None:
    """Returns the file's text if its name or its contents say that it is CoNLL-U."""
    name = str(file).lower().removesuffix(".gz")
    if name.endswith(WORKBOOKS + OTHER_WORKBOOKS):
        return None
    text = read_text(file, encoding)
    return text if name.endswith(SUFFIXES) or looks_like_conllu(text) else None


def _wrapped_paragraphs(sheet: Sheet, file: StrPath) -> list[Item] | None:
    """Returns the paragraphs of plain text that is wrapped at a fixed width, or None for any other file.

    In such a file, most lines stop in mid-sentence, because the next word would not have fitted.
    """
    if not isinstance(sheet, PlainLines):
        return None
    texts = (text for row in sheet.rows for text in row.values())
    lines = {number: text for number, text in zip(sheet.lines, texts, strict=True) if text.strip()}
    width = max(map(len, lines.values()), default=0)
    is_wrapped = [
        lines[number][-1] not in ".!?" and len(lines[number]) + 1 + len(lines[following].split()[0]) >= width
        for number, following in pairwise(lines)
        if following == number + 1
    ]
    if width not in WRAP_WIDTHS or sum(is_wrapped) < max(MIN_WRAPPED_LINES, len(is_wrapped) / 2):
        return None
    warn(f"{file}: its lines seem wrapped at {width} characters, so only blank lines end its paragraphs")
    paragraphs: list[list[str]] = []
    for number, text in lines.items():
        if number - 1 not in lines:
            paragraphs.append([])
        paragraphs[-1].append(text)
    return [(" ".join(paragraph), {}) for paragraph in paragraphs]


def _sentences(text: Sentence, segmenter: Segmenter | None, number: int) -> Sequence[Sequence[Token]]:
    """Returns the tokens of each sentence of an item, whose first sentence has this `number`.

    A list of words is one sentence. So is any text if there is no segmenter, and it is tokenised as English.
    """
    if not isinstance(text, str):
        words = [" ".join(word.split()) for word in text]
        if not all(words):
            raise InputError(f"sentence {number} has an empty word")
        return [[Token(word, (word,)) for word in words]]
    if segmenter:
        return segmenter.sentences(text) or [[]]
    return [[token for chunk in text.split() for token in _english_tokens(chunk)]]


def _english_tokens(chunk: str) -> list[Token]:
    """Splits a stretch of text that has no spaces."""
    forms = [_UNESCAPED.get(token, token) for part in split_at_marks(chunk) for token in tokens_of(part, ())]
    return [Token(form, (form,), position == len(forms)) for position, form in enumerate(forms, 1)]

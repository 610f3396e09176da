"""Reads and tokenises parallel text: Multi30k, a user's two line-aligned files, or a generated sample.

The sample is a tiny German-English corpus made from a few patterns, some of which have a verb-final clause.
"""

import html
import random
import re
from pathlib import Path
from typing import NamedTuple

import regex

from rllib_parse.core.splits import SPLITS
from rllib_parse.data.downloads import fetch_corpus
from rllib_parse.data.tokens import straightened
from rllib_parse.envs.translation.options import MAX_WORDS, TranslationTaskOptions
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, read_text

Words = tuple[str, ...]

MULTI30K_FILES = dict(zip(SPLITS, ("train", "val", "test_2016_flickr"), strict=True))
# As in Multi30k, which Moses tokenised: "woman's" is two tokens, and "t-shirt" and "3.5" are one.
# Unlike `re`, `regex` treats a combining mark as part of a word.
_TOKEN = regex.compile(r"\w+(?:(?:-|(?<=\d)[.,](?=\d))\w+)*|'(?i:s|t|d|m|re|ve|ll)\b|\S")
_ESCAPE = re.compile(r"&(?:apos|quot|amp|lt|gt|#\d{2,3});")
# A run of characters in a script that is written without spaces.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc]+")
MAX_MEAN_RUN = 4.5  # In letters. Once such text is segmented, its words have two or three.

SAMPLE_SIZE = 360
SUBJECTS = {  # By German subject, the English and the German relative pronoun.
    "ein mann": ("a man", "der"),
    "eine frau": ("a woman", "die"),
    "ein kind": ("a child", "das"),
    "ein alter lehrer": ("an old teacher", "der"),
    "eine junge ärztin": ("a young doctor", "die"),
}
VERBS_BY_OBJECT = {
    ("einen ball", "a ball"): [("wirft", "throws"), ("fängt", "catches")],
    ("ein buch", "a book"): [("liest", "reads")],
    ("einen roten hut", "a red hat"): [("trägt", "wears")],
    ("einen apfel", "an apple"): [("isst", "eats"), ("kauft", "buys")],
    ("ein lied", "a song"): [("singt", "sings")],
}
PLACES = {"im park": "in the park", "am strand": "on the beach", "zu hause": "at home", "": ""}


class SentencePair(NamedTuple):
    """A source sentence, `words`, with its reference translation."""

    words: Words
    reference: Words  # In lower case, as outputs are.
    split: str
    source: str  # The name of its corpus.
    table: str = ""  # Its offers after each word, as `decode_offer_table` reads them.


def sample_lines() -> list[tuple[str, str]]:
    """Generates the sample corpus, as (German, English) lines. It is the same at every call."""
    rng = random.Random(0)
    lines: dict[str, str] = {}
    while len(lines) < SAMPLE_SIZE:
        subject, (english_subject, pronoun) = rng.choice(list(SUBJECTS.items()))
        verb, complement, english_predicate = _random_predicate(rng)
        relative_verb, relative_complement, english_relative = _random_predicate(rng)
        if rng.random() < 0.5:
            subject += f" , {pronoun} {relative_complement} {relative_verb} ,"
            english_subject += f" who {english_relative}"
        lines[f"{subject} {verb} {complement} ."] = f"{english_subject} {english_predicate} ."
    return list(lines.items())


def _random_predicate(rng: random.Random) -> tuple[str, str, str]:
    """Returns a German verb, the rest of the German predicate, and the whole predicate in English."""
    (german_object, english_object), verbs = rng.choice(list(VERBS_BY_OBJECT.items()))
    german_verb, english_verb = rng.choice(verbs)
    place = rng.choice(list(PLACES))
    return german_verb, f"{german_object} {place}", f"{english_verb} {english_object} {PLACES[place]}"


def tokens_of(text: str) -> Words:
    """Tokenises text as Multi30k is, after undoing Moses's escapes and straightening quotation marks."""
    unescaped = _ESCAPE.sub(lambda match: html.unescape(match[0]), text)
    return tuple(_TOKEN.findall(straightened(unescaped)))


def read_lines(path: StrPath, encoding: str | None = None) -> list[Words]:
    """Returns the tokens of each line of a file.

    Only a newline ends a line, and empty lines are kept, so that two files stay aligned. Raises InputError if
    a line is too long, or if the text has not been segmented into words.
    """
    text = read_text(Path(path).expanduser(), encoding)
    lines = [tokens_of(line) for line in text.removesuffix("\n").split("\n")] if text else []
    for number, words in enumerate(lines, 1):
        if len(words) > MAX_WORDS:
            raise InputError(f"{path}, line {number}: {len(words):,} words are past the limit of {MAX_WORDS}")
    if _is_unsegmented(text):
        raise InputError(f"{path}: this text is not split into words. Put spaces between them")
    return lines


def _is_unsegmented(text: str) -> bool:
    """Returns whether most of the text is in long unspaced runs of a script such as Chinese or Thai."""
    run_lengths = [sum(map(str.isalpha, run)) for run in _UNSPACED.findall(text)]
    letters = sum(run_lengths)
    return letters > MAX_MEAN_RUN * len(run_lengths) and letters > sum(map(str.isalpha, text)) / 2


def _read_aligned(source: StrPath, reference: StrPath, encoding: str | None) -> list[tuple[Words, Words]]:
    """Pairs the lines of two files. Raises InputError if their lengths differ, or if either has no text."""
    sources, references = read_lines(source, encoding), read_lines(reference, encoding)
    count = min(len(sources), len(references))
    if any(sources[count:] + references[count:]):  # Extra blank lines at the end are harmless.
        raise InputError(
            f"{source} has {len(sources):,} lines and {reference} has {len(references):,}: they must match"
        )
    if not any(sources) or not any(references):
        raise InputError(f"{reference if any(sources) else source}: there is no text in it")
    return list(zip(sources, references, strict=False))


def read_pairs(options: TranslationTaskOptions) -> list[SentencePair]:
    """Returns the corpus's pairs. A corpus with official splits keeps them, unless `--fold` is set."""
    name = Path(options.corpus[0]).name
    pairs = []
    for official_split, lines in _read_corpus(options).items():
        for source, target in lines:
            if official_split and options.fold is None:
                split = official_split
            else:
                split = options.split_of([word.lower() for word in source])
            pairs.append(SentencePair(source, tuple(map(str.lower, target)), split, name))
    return pairs


def _read_corpus(options: TranslationTaskOptions) -> dict[str | None, list[tuple[Words, Words]]]:
    """Returns the tokenised pairs of each official split, or all under None if the corpus has no splits."""
    match options.corpus:
        case ("sample",):
            return {None: [(tokens_of(source), tokens_of(target)) for source, target in sample_lines()]}
        case ("multi30k",):
            folder = fetch_corpus("multi30k")
            return {
                split: _read_aligned(
                    folder / f"{name}.lc.norm.tok.de", folder / f"{name}.lc.norm.tok.en", None
                )
                for split, name in MULTI30K_FILES.items()
            }
        case (source, reference):
            return {None: _read_aligned(source, reference, options.encoding)}
        case _:
            raise InputError(
                f"{' + '.join(options.corpus)} is no corpus of translations. Give multi30k, sample, or two "
                "line-aligned files, as in --corpus train.de --corpus train.en"
            )

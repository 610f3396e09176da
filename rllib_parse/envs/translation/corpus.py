"""Reads line-aligned text.

A tiny German and English corpus, made from a few patterns. Some of its clauses end in their verb.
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
from rllib_parse.envs.translation.options import MOST_WORDS, TranslationTaskOptions
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, read_text

SUBJECTS = {
    "ein mann": ("a man", "der"),
    "eine frau": ("a woman", "die"),
    "ein kind": ("a child", "das"),
    "ein alter lehrer": ("an old teacher", "der"),
    "eine junge ärztin": ("a young doctor", "die"),
}
DEEDS = {  # By object, the verbs that it takes.
    ("einen ball", "a ball"): [("wirft", "throws"), ("fängt", "catches")],
    ("ein buch", "a book"): [("liest", "reads")],
    ("einen roten hut", "a red hat"): [("trägt", "wears")],
    ("einen apfel", "an apple"): [("isst", "eats"), ("kauft", "buys")],
    ("ein lied", "a song"): [("singt", "sings")],
}
PLACES = {"im park": "in the park", "am strand": "on the beach", "zu hause": "at home", "": ""}
SIZE = 360


def sample_lines() -> list[tuple[str, str]]:
    stream, lines = random.Random(0), dict[str, str]()

    def deed() -> tuple[str, str, str]:
        """The German verb, the rest of the German, and the English."""
        (thing, english_thing), verbs = stream.choice(list(DEEDS.items()))
        (verb, english_verb), place = stream.choice(verbs), stream.choice(list(PLACES))
        return verb, f"{thing} {place}", f"{english_verb} {english_thing} {PLACES[place]}"

    while len(lines) < SIZE:
        subject, (english_subject, pronoun) = stream.choice(list(SUBJECTS.items()))
        (verb, rest, english), (late_verb, early, relative) = deed(), deed()
        if stream.random() < 0.5:
            subject += f" , {pronoun} {early} {late_verb} ,"
            english_subject += f" who {relative}"
        lines[f"{subject} {verb} {rest} ."] = f"{english_subject} {english} ."
    return list(lines.items())


Words = tuple[str, ...]
MULTI30K = dict(zip(SPLITS, ("train", "val", "test_2016_flickr"), strict=True))
# As in Multi30k, which Moses tokenised: "woman's" is two tokens, and "t-shirt" and "3.5" are one.
# Unlike `re`, `regex` takes a combining mark for part of a word.
_TOKEN = regex.compile(r"\w+(?:(?:-|(?<=\d)[.,](?=\d))\w+)*|'(?i:s|t|d|m|re|ve|ll)\b|\S")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc]+")
LONGEST_MEAN_WORD = 4.5  # In letters, for those scripts. Once split, their words have two or three.
_ESCAPE = re.compile(r"&(?:apos|quot|amp|lt|gt|#\d{2,3});")


class SentencePair(NamedTuple):
    words: Words
    reference: Words  # In lower case, as outputs are.
    split: str
    source: str
    table: str = ""  # What the parts give at each word, as `table.offers_in` reads it.


def tokens_of(text: str) -> Words:
    return tuple(_TOKEN.findall(straightened(_ESCAPE.sub(lambda found: html.unescape(found[0]), text))))


def read_lines(path: StrPath, encoding: str | None = None) -> list[Words]:
    """Only a newline ends a line, and an empty one keeps its place."""
    text = read_text(Path(path).expanduser(), encoding)
    lines = [tokens_of(line) for line in text.removesuffix("\n").split("\n")] if text else []
    for number, words in enumerate(lines, 1):
        if len(words) > MOST_WORDS:
            raise InputError(
                f"{path}, line {number}: {len(words):,} words are past the limit of {MOST_WORDS}"
            )
    runs = [sum(map(str.isalpha, run)) for run in _UNSPACED.findall(text)]
    if runs and sum(runs) > max(LONGEST_MEAN_WORD * len(runs), sum(map(str.isalpha, text)) / 2):
        raise InputError(f"{path}: this text is not split into words. Put spaces between them")
    return lines


def _aligned(source: StrPath, reference: StrPath, encoding: str | None) -> list[tuple[Words, Words]]:
    sources, references = read_lines(source, encoding), read_lines(reference, encoding)
    count = min(len(sources), len(references))
    if any(sources[count:] + references[count:]):  # Blank lines at the end of one file move nothing.
        raise InputError(
            f"{source} has {len(sources):,} lines and {reference} has {len(references):,}: they must match"
        )
    if not any(sources) or not any(references):
        raise InputError(f"{reference if any(sources) else source}: there is no text in it")
    return list(zip(sources, references, strict=False))


def read_pairs(options: TranslationTaskOptions) -> list[SentencePair]:
    parts: dict[str | None, list[tuple[Words, Words]]]  # By official split.
    match options.corpus:
        case ("sample",):
            parts = {None: [(tokens_of(source), tokens_of(target)) for source, target in sample_lines()]}
        case ("multi30k",):
            folder = fetch_corpus("multi30k")
            parts = {
                split: _aligned(folder / f"{name}.lc.norm.tok.de", folder / f"{name}.lc.norm.tok.en", None)
                for split, name in MULTI30K.items()
            }
        case (source, reference):
            parts = {None: _aligned(source, reference, options.encoding)}
        case _:
            raise InputError(
                f"{' + '.join(options.corpus)} is no corpus of translations. Give multi30k, sample, or two "
                "line-aligned files, as in --corpus train.de --corpus train.en"
            )
    name = Path(options.corpus[0]).name
    return [
        SentencePair(
            words,
            tuple(map(str.lower, target)),
            split if split and options.fold is None else options.split_of([word.lower() for word in words]),
            name,
        )
        for split, lines in parts.items()
        for words, target in lines
    ]

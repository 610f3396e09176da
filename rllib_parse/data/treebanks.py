"""Selects a rung's trees from a corpus, and splits them.

Turns what `--corpus` names into files of bracketed trees.

The options that select a rung's trees.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import field_validator, model_validator

from rllib_parse.core.options import option
from rllib_parse.core.splits import SPLITS, CorpusOptions, Split, Splitter, one_or_many
from rllib_parse.data import downloads
from rllib_parse.data.brackets import read_treebank
from rllib_parse.data.downloads import SAMPLE, corpus_names, files_at, named_split
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import (
    bare_category,
    has_adjunct,
    has_words,
    normalise,
    strip_function_tags,
)
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import decode, read_bytes, read_text
from rllib_parse.utils.progress import tracked

WORD_LIMITS = {4: None, 5: None, 6: 12, 7: 12, 8: 12}


class RungOptions(CorpusOptions):
    height: int = option(4, "The height of the trees.", ge=2)
    max_height: int | None = option(None, "Take all heights from --height to this one.", ge=2)
    max_words: int | None = option(
        None, "Leave out longer sentences; 0 for no limit. Heights 6 to 8 default to 12.", ge=0
    )
    roots: tuple[str, ...] = option(("S",), "A root label to select, or 'any'. Repeat for several.")
    first_child: str = option("NP-SBJ", "The label of the root's first child, or 'any'.")
    adjuncts: bool = option(True, "Keep trees that have adjuncts.")
    keep_punctuation: bool = option(False, "Keep punctuation.")
    strip_function_tags: bool = option(False, "Turn NP-SBJ into NP, after selecting.")
    strict: bool = option(False, "Make a broken tree an error, not a warning.")
    max_depth: int = option(200, "Refuse a treebank with a deeper tree.", ge=1, le=300)

    _several_roots = field_validator("roots", mode="before")(one_or_many)

    @model_validator(mode="after")
    def _check_rung(self) -> Self:
        if self.max_height is not None and self.max_height < self.height:
            raise ValueError(f"max_height {self.max_height} is below height {self.height}")
        return self

    @property
    def heights(self) -> range:
        return range(self.height, (self.max_height or self.height) + 1)

    @property
    def word_limit(self) -> int | None:
        return WORD_LIMITS.get(self.heights[-1]) if self.max_words is None else self.max_words or None


TREEBANK_SUFFIXES = (".mrg", ".ptb", ".penn", ".psd", ".tree", ".trees", ".txt")


class Document(NamedTuple):
    name: str
    data: bytes
    source: str
    split: Split | None = None  # Where its corpus has an official one, or its path names one.


def find_documents(corpus: Iterable[str]) -> list[Document]:
    """A corpus name wins over a path of the same spelling, which can be given as `./name`."""
    documents = []
    for entry in corpus:
        if entry == "open":
            documents += find_documents(["masc", "gum"])
        elif entry == "wsj-sample":
            documents += [Document(name, data, entry) for name, data in downloads.wsj_sample()]
        else:
            splits, is_own = _official_splits(entry), entry not in corpus_names()
            documents += [
                Document(
                    str(path),
                    read_bytes(path),
                    Path(entry).name,
                    named_split(path, entry) if is_own else splits.get(path.stem),
                )
                for path in _files(entry)
            ]
    return documents


def read_trees(options: CorpusOptions) -> Iterator[tuple[Tree, str]]:
    """Every tree of the corpus as it is written, with its source."""
    for document in find_documents(options.corpus):
        text = decode(document.data, document.name, options.encoding)
        yield from ((tree, document.source) for tree in read_treebank(text, document.name).trees)


def is_unrestricted(document: Document) -> bool:
    source, name = downloads.catalogue().get(document.source), Path(document.name).name
    return bool(
        source and name in source.files and source.unrestricted and re.match(source.unrestricted, name)
    )


def _official_splits(entry: str) -> dict[str, Split]:
    """By a document's name."""
    lists = (source := downloads.catalogue().get(entry)) and source.splits
    return {
        name: split
        for split in SPLITS
        if lists
        for name in read_text(downloads.fetch_corpus(entry) / lists[split]).split()
    }


def _files(entry: str) -> list[Path]:
    if entry == "sample":
        return [SAMPLE]
    if source := downloads.catalogue().get(entry):
        if not source.treebank:
            hint = ". Use it with --env dependency" * ("CoNLL-U" in source.holds)
            raise InputError(f"the corpus {entry!r} holds {source.holds}, not constituency trees{hint}")
        folder = downloads.fetch_corpus(entry)
        return [folder / name for name in sorted(source.files) if re.search(source.treebank, name)]
    return files_at(entry, TREEBANK_SUFFIXES)


class Example(NamedTuple):
    words: tuple[str, ...]
    tree: Tree | None
    split: Split
    source: str  # The corpus name, or the last part of the path, that it came from.


class Rung(NamedTuple):
    examples: list[Example]
    selection: str  # What each filter removed, and the heights that exist.


def select_rung(documents: Sequence[Document], options: RungOptions) -> Rung:
    filters = _filters(options)
    removed = Counter(dict.fromkeys(["unbalanced", "empty or several roots", *filters, "repeats"], 0))
    heights: Counter[int] = Counter()
    selected: dict[Tree, Example] = {}
    splitters = _splitters(documents, options)
    for tree, document in _normalised_trees(documents, options, removed):
        failed = next((name for name, keeps in filters.items() if not keeps(tree)), None)
        if failed in (None, "height"):
            heights[tree.height()] += 1
        if options.strip_function_tags and not failed:
            tree = strip_function_tags(tree)
        if failed or tree in selected:
            removed[failed or "repeats"] += 1
            continue
        words = tree.words()
        selected[tree] = Example(
            words, tree, splitters[document.source](document.split, words), document.source
        )

    selection = (
        f"Of {removed.total() + len(selected)} trees, removed: "
        + ", ".join(f"{count} for {name}" for name, count in removed.items())
        + ". Heights among the trees that pass the other filters: "
        + (", ".join(f"{height} ({count})" for height, count in sorted(heights.items())) or "none")
        + "."
        + " The split is the corpus's own." * (options.fold is None and any(one.split for one in documents))
    )
    if not selected:
        hint = " See --height, --roots and --first-child." * any(removed[name] for name in filters)
        raise InputError(f"no tree is left. {selection}{hint}")
    return Rung(list(selected.values()), selection)


def _splitters(documents: Sequence[Document], options: RungOptions) -> dict[str, Splitter]:
    """By source. Files with no named split are split as they would be alone, beside a corpus that has one."""
    named = options.splitter({one.split for one in documents})
    return {
        source: named if any(one.split for one in documents if one.source == source) else options.splitter(())
        for source in {one.source for one in documents}
    }


def _filters(options: RungOptions) -> dict[str, Callable[[Tree], bool]]:
    def matches(node: Tree | str, wanted: Sequence[str]) -> bool:
        if "any" in wanted:
            return True
        if isinstance(node, str):
            return False
        return node.label in wanted or (options.strip_function_tags and bare_category(node.label) in wanted)

    limit = options.word_limit
    return {
        "root label": lambda tree: matches(tree, options.roots),
        "first child": lambda tree: matches(tree.children[0], [options.first_child]),
        "word limit": lambda tree: limit is None or len(tree.words()) <= limit,
        "adjuncts": lambda tree: options.adjuncts or not has_adjunct(tree),
        "height": lambda tree: tree.height() in options.heights,
    }


def _normalised_trees(
    documents: Sequence[Document], options: RungOptions, removed: Counter[str]
) -> Iterator[tuple[Tree, Document]]:
    treeless, several_roots = [], 0
    for document in tracked(documents, "Reading trees"):
        text = decode(document.data, document.name, options.encoding)
        treebank = read_treebank(text, document.name, strict=options.strict, max_depth=options.max_depth)
        removed["unbalanced"] += treebank.unbalanced
        if not treebank.trees and treebank.unbalanced:
            treeless.append(f"{document.name}: no tree could be read")
        elif not treebank.trees:
            first_line = text.strip().partition("\n")[0][:60]
            found = f"text that starts {first_line!r}" if first_line else "an empty file"
            treeless.append(f"{document.name}: no bracketed trees; found {found}")
        for raw in treebank.trees:
            if tree := normalise(raw, options.keep_punctuation):
                yield tree, document
            else:
                removed["empty or several roots"] += 1
                several_roots += has_words(raw, options.keep_punctuation)
    if len(treeless) == len(documents):
        raise InputError("; ".join(treeless[:3]))
    for message in treeless:
        warn(message)
    if several_roots:
        warn(f"trees skipped for having several roots under one wrapper: {several_roots}")
    if removed["unbalanced"]:
        warn(f"broken trees skipped: {removed['unbalanced']} (--strict makes that an error)")

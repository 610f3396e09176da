"""Reads the treebanks that `--corpus` names, selects trees by height and shape, and splits them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import field_validator, model_validator

from rllib_parse.core.options import option
from rllib_parse.core.splits import SPLITS, CorpusOptions, Split, Splitter, as_option_tuple
from rllib_parse.data import downloads
from rllib_parse.data.brackets import read_treebank
from rllib_parse.data.downloads import SAMPLE, corpus_names, files_at, split_named_by_path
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

TREEBANK_SUFFIXES = (".mrg", ".ptb", ".penn", ".psd", ".tree", ".trees", ".txt")
WORD_LIMITS = {4: None, 5: None, 6: 12, 7: 12, 8: 12}  # The default of --max-words, by the greatest height.


class TreeSelectionOptions(CorpusOptions):
    """The options that select trees from a corpus."""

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

    _several_roots = field_validator("roots", mode="before")(as_option_tuple)

    @model_validator(mode="after")
    def _check_heights(self) -> Self:
        if self.max_height is not None and self.max_height < self.height:
            raise ValueError(f"max_height {self.max_height} is below height {self.height}")
        return self

    @property
    def heights(self) -> range:
        return range(self.height, (self.max_height or self.height) + 1)

    @property
    def word_limit(self) -> int | None:
        """The greatest number of words in a selected tree, or None for no limit."""
        if self.max_words is None:
            return WORD_LIMITS.get(self.heights[-1])
        return self.max_words or None


class Document(NamedTuple):
    """One file of a corpus."""

    name: str
    data: bytes
    source: str  # The corpus's name, or the last part of its path.
    split: Split | None = None  # Set if the corpus has an official split, or the file's path names one.


class Example(NamedTuple):
    """A sentence of a task, with its gold tree if it has one."""

    words: tuple[str, ...]
    tree: Tree | None
    split: Split
    source: str  # The name of its corpus, or the last part of the corpus's path.


class TreeSelection(NamedTuple):
    """The trees that were selected from a corpus."""

    examples: list[Example]
    selection: str  # A report of how many trees each filter removed, and of the heights that occur.


def read_trees(options: CorpusOptions) -> Iterator[tuple[Tree, str]]:
    """Reads every tree of a corpus as it is written, with no filtering or normalising.

    A named corpus is downloaded if need be. A broken tree is skipped with a warning.

    Args:
        options: Its `corpus` lists names, files or folders, and its `encoding` is that of any file that is
            not Unicode.

    Yields:
        Each tree, with its source: the corpus's name, or the last part of its path. A tree is a named tuple
        of a `label` and `children`, which are trees or words, and `tree.words()` gives its sentence.

    Raises:
        InputError: If a corpus cannot be found, downloaded or read as bracketed trees.
    """
    for document in find_documents(options.corpus):
        text = decode(document.data, document.name, options.encoding)
        for tree in read_treebank(text, document.name).trees:
            yield tree, document.source


def find_documents(corpus: Iterable[str]) -> list[Document]:
    """Reads the files for each value of `--corpus`.

    A corpus's name takes precedence over a path with the same spelling, which can be written `./name`.
    """
    documents = []
    for entry in corpus:
        if entry == "open":
            documents += find_documents(["masc", "gum"])
        elif entry == "wsj-sample":
            documents += [Document(name, data, entry) for name, data in downloads.wsj_sample()]
        else:
            official_splits = _official_splits(entry)
            is_path = entry not in corpus_names()
            for path in _treebank_paths(entry):
                split = split_named_by_path(path, entry) if is_path else official_splits.get(path.stem)
                documents.append(Document(str(path), read_bytes(path), Path(entry).name, split))
    return documents


def is_unrestricted(document: Document) -> bool:
    """Returns whether the catalogue says that the document's licence requires only attribution."""
    source = downloads.catalogue().get(document.source)
    if not source or not source.unrestricted:
        return False
    name = Path(document.name).name
    return name in source.files and re.match(source.unrestricted, name) is not None


def _official_splits(entry: str) -> dict[str, Split]:
    """Returns each document's official split by the document's name, if the corpus has such splits."""
    source = downloads.catalogue().get(entry)
    if not source or not source.splits:
        return {}
    folder = downloads.fetch_corpus(entry)
    return {name: split for split in SPLITS for name in read_text(folder / source.splits[split]).split()}


def _treebank_paths(entry: str) -> list[Path]:
    """Returns the files of trees for a corpus's name or path."""
    if entry == "sample":
        return [SAMPLE]
    source = downloads.catalogue().get(entry)
    if not source:
        return files_at(entry, TREEBANK_SUFFIXES)
    if not source.treebank:
        hint = ". Use it with --env dependency" if "CoNLL-U" in source.holds else ""
        raise InputError(f"the corpus {entry!r} holds {source.holds}, not constituency trees{hint}")
    folder = downloads.fetch_corpus(entry)
    return [folder / name for name in sorted(source.files) if re.search(source.treebank, name)]


def select_trees(documents: Sequence[Document], options: TreeSelectionOptions) -> TreeSelection:
    """Returns the distinct normalised trees that pass the options' filters, each assigned to a split.

    Raises InputError if there are none.
    """
    filters = _filters(options)
    removed = Counter(dict.fromkeys(["unbalanced", "empty or several roots", *filters, "repeats"], 0))
    heights: Counter[int] = Counter()
    selected: dict[Tree, Example] = {}
    splitters = _splitters(documents, options)
    for tree, document in _normalised_trees(documents, options, removed):
        failed_filter = next((name for name, passes in filters.items() if not passes(tree)), None)
        if failed_filter in (None, "height"):
            heights[tree.height()] += 1
        if failed_filter:
            removed[failed_filter] += 1
            continue
        if options.strip_function_tags:
            tree = strip_function_tags(tree)
        if tree in selected:
            removed["repeats"] += 1
            continue
        words = tree.words()
        split = splitters[document.source](document.split, words)
        selected[tree] = Example(words, tree, split, document.source)

    report = _describe_selection(len(selected), removed, heights)
    if options.fold is None and any(document.split for document in documents):
        report += " The split is the corpus's own."
    if not selected:
        hint = " See --height, --roots and --first-child." if any(removed[name] for name in filters) else ""
        raise InputError(f"no tree is left. {report}{hint}")
    return TreeSelection(list(selected.values()), report)


def _describe_selection(selected_count: int, removed: Counter[str], heights: Counter[int]) -> str:
    removals = ", ".join(f"{count} for {reason}" for reason, count in removed.items())
    height_counts = ", ".join(f"{height} ({count})" for height, count in sorted(heights.items()))
    return (
        f"Of {removed.total() + selected_count} trees, removed: {removals}. "
        f"Heights among the trees that pass the other filters: {height_counts or 'none'}."
    )


def _splitters(documents: Sequence[Document], options: TreeSelectionOptions) -> dict[str, Splitter]:
    """Returns, for each source, the function that assigns its sentences to splits.

    A source with no named splits is divided as it would be alone, even if another source has them.
    """
    by_name = options.splitter({document.split for document in documents})
    sources_with_splits = {document.source for document in documents if document.split}
    return {
        source: by_name if source in sources_with_splits else options.splitter(())
        for source in {document.source for document in documents}
    }


def _filters(options: TreeSelectionOptions) -> dict[str, Callable[[Tree], bool]]:
    """Returns the tests that a tree must pass, in order, under the names that the report gives them."""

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
    documents: Sequence[Document], options: TreeSelectionOptions, removed: Counter[str]
) -> Iterator[tuple[Tree, Document]]:
    """Yields each usable tree with its document. It counts the others in `removed`, and warns of them."""
    treeless_messages = []
    several_roots = 0
    for document in tracked(documents, "Reading trees"):
        text = decode(document.data, document.name, options.encoding)
        treebank = read_treebank(text, document.name, strict=options.strict, max_depth=options.max_depth)
        removed["unbalanced"] += treebank.unbalanced
        if not treebank.trees and treebank.unbalanced:
            treeless_messages.append(f"{document.name}: no tree could be read")
        elif not treebank.trees:
            first_line = text.strip().partition("\n")[0][:60]
            contents = f"text that starts {first_line!r}" if first_line else "an empty file"
            treeless_messages.append(f"{document.name}: no bracketed trees; found {contents}")
        for raw_tree in treebank.trees:
            if tree := normalise(raw_tree, options.keep_punctuation):
                yield tree, document
            else:
                removed["empty or several roots"] += 1
                several_roots += has_words(raw_tree, options.keep_punctuation)
    if len(treeless_messages) == len(documents):
        raise InputError("; ".join(treeless_messages[:3]))
    for message in treeless_messages:
        warn(message)
    if several_roots:
        warn(f"trees skipped for having several roots under one wrapper: {several_roots}")
    if removed["unbalanced"]:
        warn(f"broken trees skipped: {removed['unbalanced']} (--strict makes that an error)")

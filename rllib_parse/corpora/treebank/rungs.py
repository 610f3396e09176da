"""Selects a rung's trees from a corpus, and splits them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rllib_parse.core.splits import Split, Splitter
from rllib_parse.corpora.brackets import read_treebank
from rllib_parse.corpora.tree import Tree
from rllib_parse.corpora.treebank.documents import Document
from rllib_parse.corpora.treebank.normalise import (
    bare_category,
    has_adjunct,
    has_words,
    normalise,
    strip_function_tags,
)
from rllib_parse.corpora.treebank.options import RungOptions
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import decode
from rllib_parse.utils.progress import tracked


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

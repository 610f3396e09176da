"""Estimates a PCFG from a user's treebank by relative frequency, with no smoothing."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rllib_parse.core.splits import CorpusOptions
from rllib_parse.data.downloads import corpus_names
from rllib_parse.data.tokens import unsplit_parts
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import normalise, strip_function_tags
from rllib_parse.data.treebanks import TreeSelectionOptions, read_trees
from rllib_parse.envs.chart.grammar.grammar import ADDED_ROOT, Grammar, production_of
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, read_text

MAX_TREE_DEPTH = TreeSelectionOptions.model_fields["max_depth"].default
# A token such as `it's` is a tokenising error if its count is at most this share of its rarest part's.
UNSPLIT_TOKEN_SHARE = 0.2


class Lexicon(NamedTuple):
    """The vocabulary for tokenising stimuli: a treebank's words, less those it left unsplit by mistake."""

    word_numbers: Mapping[str, int]
    is_open: bool = False


def is_treebank(path: StrPath, encoding: str | None) -> bool:
    """Returns whether `path` is a treebank and not a grammar, no line of which begins with a bracket."""
    if str(path) in corpus_names() or Path(path).expanduser().is_dir():
        return True
    return bool(re.search(r"(?m)^[ \t]*\(", read_text(path, encoding)))


def estimate_pcfg(path: StrPath, encoding: str | None) -> tuple[Grammar, Lexicon]:
    """Returns a treebank's PCFG, and the vocabulary with which to tokenise texts for it."""
    trees = _normalised_trees(path, encoding)
    rule_counts = Counter(production_of(node) for tree in trees for node in tree.subtrees())
    grammar = Grammar.from_weights(dict(sorted(rule_counts.items())), trees[0].label)
    word_counts = Counter(word for tree in trees for word in tree.words())

    def is_tokenising_error(word: str) -> bool:
        rarest_part_count = min((word_counts[part] for part in unsplit_parts(word, word_counts)), default=0)
        return word_counts[word] <= UNSPLIT_TOKEN_SHARE * rarest_part_count

    words = {word: number for word, number in grammar.word_numbers.items() if not is_tokenising_error(word)}
    return grammar, Lexicon(words)


def _normalised_trees(path: StrPath, encoding: str | None) -> list[Tree]:
    """Reads trees, drops their empty elements, indices and function tags, and gives them one root label.

    Punctuation stays.
    """
    corpus = CorpusOptions.checked({"corpus": str(path), "encoding": encoding})
    raw_trees = [tree for tree, _ in read_trees(corpus)]
    if any(tree.height() > MAX_TREE_DEPTH for tree in raw_trees):
        raise InputError(f"{path}: a tree is deeper than the limit of {MAX_TREE_DEPTH}")
    normalised = (normalise(tree, keep_punctuation=True) for tree in raw_trees)
    trees = [strip_function_tags(tree) for tree in normalised if tree]
    if not trees:
        raise InputError(f"{path}: found no tree with one root and a word")
    if dropped := len(raw_trees) - len(trees):
        warn(f"{path}: trees with no word or with several roots are left out: {dropped:,}")
    if len({tree.label for tree in trees}) > 1:
        return [Tree(ADDED_ROOT, (tree,)) for tree in trees]
    return trees

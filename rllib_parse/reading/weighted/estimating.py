"""A probabilistic grammar from a treebank, by relative frequency."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rllib_parse.core.splits import CorpusOptions
from rllib_parse.corpora.sources import corpus_names
from rllib_parse.corpora.tokens import stray_parts
from rllib_parse.corpora.tree import Tree
from rllib_parse.corpora.treebank.documents import read_trees
from rllib_parse.corpora.treebank.normalise import normalise, strip_function_tags
from rllib_parse.corpora.treebank.options import RungOptions
from rllib_parse.families.chart.grammar.grammar import ADDED_ROOT, Grammar, production_of
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, read_text

MOST_DEPTH = RungOptions.model_fields["max_depth"].default
STRAY_SHARE = 0.2  # A token such as `it's` is a slip if it is no commoner than this beside each of its parts.


class Lexicon(NamedTuple):
    """The words that a text is split into: a treebank's, less those that it left unsplit by mistake."""

    word_numbers: Mapping[str, int]
    is_open: bool = False


def is_treebank(path: StrPath, encoding: str | None) -> bool:
    """No line of a grammar begins with a bracket."""
    if str(path) in corpus_names() or Path(path).expanduser().is_dir():
        return True
    return bool(re.search(r"(?m)^[ \t]*\(", read_text(path, encoding)))


def estimated(path: StrPath, encoding: str | None) -> tuple[Grammar, Lexicon]:
    """Empty elements, indices and function tags are dropped. Punctuation stays."""
    written = [
        tree for tree, _ in read_trees(CorpusOptions.checked({"corpus": str(path), "encoding": encoding}))
    ]
    if any(tree.height() > MOST_DEPTH for tree in written):
        raise InputError(f"{path}: a tree is deeper than the limit of {MOST_DEPTH}")
    trees = [
        strip_function_tags(kept) for tree in written if (kept := normalise(tree, keep_punctuation=True))
    ]
    if not trees:
        raise InputError(f"{path}: found no tree with one root and a word")
    if len(trees) < len(written):
        warn(f"{path}: trees with no word or with several roots are left out: {len(written) - len(trees):,}")
    if len({tree.label for tree in trees}) > 1:
        trees = [Tree(ADDED_ROOT, (tree,)) for tree in trees]
    counts = Counter(production_of(node) for tree in trees for node in tree.subtrees())
    grammar = Grammar.from_weights(dict(sorted(counts.items())), trees[0].label)
    uses = Counter(word for tree in trees for word in tree.words())

    def is_slip(word: str) -> bool:
        return uses[word] <= STRAY_SHARE * min(map(uses.__getitem__, stray_parts(word, uses)), default=0)

    return grammar, Lexicon(
        {word: number for word, number in grammar.word_numbers.items() if not is_slip(word)}
    )

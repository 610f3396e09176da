"""The reader of a probabilistic grammar.

A probabilistic grammar from a treebank, by relative frequency.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rllib_parse.core.splits import CorpusOptions
from rllib_parse.data.downloads import corpus_names
from rllib_parse.data.stimuli import Stimulus, Vocabulary
from rllib_parse.data.tokens import stray_parts
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import normalise, strip_function_tags
from rllib_parse.data.treebanks import RungOptions, read_trees
from rllib_parse.envs.chart.grammar.grammar import ADDED_ROOT, Grammar, production_of
from rllib_parse.reading.chart.readers import GrammarReader
from rllib_parse.reading.chart.readings import Reading
from rllib_parse.reading.protocol import MEASURES, Analysis
from rllib_parse.reading.weighted.prefixes import PrefixParser
from rllib_parse.reading.weighted.viterbi import ViterbiParser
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


WEIGHTED_MEASURES = (
    "prefix_probability",
    "log_prefix_probability",
    "surprisal",
    "entropy",
    "entropy_reduction",
)


class WeightedReader(GrammarReader):
    """If it `counts_steps`, it also reads with least effort, which only a small grammar allows."""

    def __init__(
        self, grammar: Grammar, counts_steps: bool, vocabulary: Vocabulary | None = None, **options: Any
    ) -> None:
        self.parser, self.counts_steps = PrefixParser(grammar), counts_steps
        super().__init__(grammar, **options)
        self.vocabulary = vocabulary or grammar
        self.columns = tuple(dict.fromkeys([*MEASURES * counts_steps, *WEIGHTED_MEASURES]))
        if not counts_steps:
            self.give_up_note = "the grammar gives no sentence that begins so"

    @cached_property
    def viterbi(self) -> ViterbiParser:
        return ViterbiParser(self.parser.grammar)

    def check_limits(self, tokens: Sequence[str]) -> None:
        self.parser.check_length(len(tokens))
        if self.counts_steps:
            super().check_limits(tokens)
        else:
            self.env.options.check_length(len(tokens))

    def read_all(
        self, sentences: Sequence[Sequence[str]], seed: Sequence[int] | None = None
    ) -> list[Reading]:
        return super().read_all(sentences, seed) if self.counts_steps else [Reading() for _ in sentences]

    def analyses(self, tokens: Sequence[str], reading: Reading, read: int) -> list[Analysis]:
        """The likeliest tree, which need not be the one of least effort."""
        best = self.viterbi.best_parse(tokens)
        return [best] if best else []

    def measures(self, word_count: int, sentences: list[tuple[Stimulus, Reading]]) -> dict[str, np.ndarray]:
        found = (
            super().measures(word_count, sentences)
            if self.counts_steps
            else {"gave_up": np.zeros(word_count)}
        )
        # A word with no token, such as a full stop that the grammar lacks, leaves the prefix as it was.
        log, entropy = np.zeros(word_count), np.full(word_count, self.parser.start_entropy / np.log(2))
        surprisal, reduction = np.zeros((2, word_count))
        for (tokens, owners), _ in sentences:
            logs, entropies = self.parser.measure(tokens)
            words = np.arange(owners[0], owners[-1] + 1)
            before, after = (np.searchsorted(owners, words, side) for side in ("left", "right"))  # type: ignore[call-overload]
            log[owners[0] :], entropy[owners[0] :] = logs[-1], entropies[-1]
            log[words], entropy[words] = logs[after], entropies[after]
            surprisal[words] += logs[before] - logs[after]
            reduction[words] += (entropies[before] - entropies[after]).clip(min=0)
            found["gave_up"][words[np.isnan(logs[after]) & ~np.isnan(logs[before])]] = 1
        columns = np.where(np.isnan(log), -np.inf, log), log, surprisal, entropy, reduction
        return found | dict(zip(WEIGHTED_MEASURES, columns, strict=True))

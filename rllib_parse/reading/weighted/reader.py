"""The reader of a probabilistic grammar."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rllib_parse.corpora.stimuli import Stimulus, Vocabulary
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.reading.base.protocol import MEASURES, Analysis
from rllib_parse.reading.chart.readers import GrammarReader
from rllib_parse.reading.chart.readings import Reading
from rllib_parse.reading.weighted.prefixes import PrefixParser
from rllib_parse.reading.weighted.viterbi import ViterbiParser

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

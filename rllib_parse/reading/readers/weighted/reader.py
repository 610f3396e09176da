"""The reader of a PCFG, which measures prefix probability, surprisal and entropy."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rllib_parse.data.stimuli import Stimulus, Vocabulary
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.reading.readers.chart.readers import GrammarReader
from rllib_parse.reading.readers.chart.readings import Reading
from rllib_parse.reading.readers.protocol import MEASURES, Analysis
from rllib_parse.reading.readers.weighted.prefixes import PrefixParser
from rllib_parse.reading.readers.weighted.viterbi import ViterbiParser

WEIGHTED_MEASURES = (
    "prefix_probability",
    "log_prefix_probability",
    "surprisal",
    "entropy",
    "entropy_reduction",
)


class WeightedReader(GrammarReader):
    """Reads with a PCFG, and gives the exact probabilistic measures of each word.

    With `counts_steps` it also runs the least-effort policy, which is practical only for a small grammar.
    """

    def __init__(
        self, grammar: Grammar, counts_steps: bool, vocabulary: Vocabulary | None = None, **options: object
    ) -> None:
        self.parser = PrefixParser(grammar)
        self.counts_steps = counts_steps
        super().__init__(grammar, **options)
        self.vocabulary = vocabulary or grammar
        if counts_steps:
            self.columns = tuple(dict.fromkeys(MEASURES + WEIGHTED_MEASURES))  # Both have `entropy`.
        else:
            self.columns = WEIGHTED_MEASURES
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

    def analyses(self, tokens: Sequence[str], reading: Reading, tokens_read: int) -> list[Analysis]:
        """Returns the Viterbi parse, which need not be the tree that the least-effort policy built."""
        best = self.viterbi.best_parse(tokens)
        return [best] if best else []

    def measures(self, word_count: int, sentences: list[tuple[Stimulus, Reading]]) -> dict[str, np.ndarray]:
        """Returns `WEIGHTED_MEASURES` by word, with the least-effort policy's measures if it counts steps."""
        if self.counts_steps:
            measures = super().measures(word_count, sentences)
        else:
            measures = {"gave_up": np.zeros(word_count)}
        log_prefix = np.zeros(word_count)
        entropy = np.full(word_count, self.parser.start_entropy / np.log(2))
        surprisal = np.zeros(word_count)
        entropy_reduction = np.zeros(word_count)
        for (tokens, owners), _ in sentences:
            prefix_logs, prefix_entropies = self.parser.measure(tokens)
            # A word with no token, such as a full stop that the grammar lacks, leaves the prefix as it was.
            log_prefix[owners[0] :] = prefix_logs[-1]
            entropy[owners[0] :] = prefix_entropies[-1]
            words = np.arange(owners[0], owners[-1] + 1)
            # The lengths in tokens of the prefixes before and after each word.
            before = np.searchsorted(owners, words, "left")
            after = np.searchsorted(owners, words, "right")
            log_prefix[words] = prefix_logs[after]
            entropy[words] = prefix_entropies[after]
            surprisal[words] += prefix_logs[before] - prefix_logs[after]
            entropy_reduction[words] += (prefix_entropies[before] - prefix_entropies[after]).clip(min=0)
            is_first_impossible = np.isnan(prefix_logs[after]) & ~np.isnan(prefix_logs[before])
            measures["gave_up"][words[is_first_impossible]] = 1
        return measures | {
            "prefix_probability": np.where(np.isnan(log_prefix), -np.inf, log_prefix),
            "log_prefix_probability": log_prefix,
            "surprisal": surprisal,
            "entropy": entropy,
            "entropy_reduction": entropy_reduction,
        }

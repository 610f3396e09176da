"""The metrics of simultaneous translation: sacreBLEU's corpus BLEU, and latency as SimulEval defines it."""

from collections.abc import Sequence
from functools import cache
from operator import truediv
from typing import Any

from rllib_parse.core.metrics import Metrics, Score
from rllib_parse.utils.errors import import_optional

LATENCY_METRICS = ("average_lagging", "length_adaptive_lagging", "average_proportion")
# BLEU's sufficient statistics: matched and total n-grams, and the lengths of the output and the reference.
BLEU_TALLIES = (
    *(f"matches_{order}" for order in range(1, 5)),
    *(f"grams_{order}" for order in range(1, 5)),
    "said",
    "wanted",
)


@cache
def _scorer() -> Any:
    """Returns the shared `sacrebleu.BLEU`. That package is optional, so it is imported on first use."""
    # `force` only silences a warning that the text is tokenised already.
    scorer = import_optional("sacrebleu", "translation").BLEU(lowercase=True, force=True)
    scorer.corpus_score([""], [[""]])  # It has no signature until it has seen a reference.
    return scorer


def bleu_signature() -> str:
    """Returns sacreBLEU's signature, which records the scorer's settings and version."""
    return str(_scorer().get_signature())


def corpus_bleu(*tallies: float) -> float:
    """Returns BLEU from 0 to 100, from the sums of `BLEU_TALLIES` over a corpus."""
    *counts, output_length, reference_length = tallies
    matches, totals = counts[:4], counts[4:]
    return _scorer().compute_bleu(matches, totals, round(output_length), round(reference_length), "exp").score


def average_lagging(delays: Sequence[int], source_length: int, target_length: int) -> float:
    """Returns the mean number of source words by which the output trails an ideal, evenly paced translator.

    Output words count up to and including the first that is emitted after the whole source has been read.
    """
    cutoff = next((count for count, delay in enumerate(delays, 1) if delay >= source_length), len(delays))
    return sum(delays[index] - index * source_length / target_length for index in range(cutoff)) / cutoff


def sentence_tallies(
    output: Sequence[str], delays: Sequence[int], source_length: int, reference: Sequence[str]
) -> dict[str, float]:
    """Returns one sentence's BLEU statistics and latencies.

    `delays` has, for each output word, the number of source words that had been read when it was emitted.
    Latency is undefined for an empty output or reference, so `timed` counts the sentences that have one.
    """
    score = _scorer().corpus_score([" ".join(output)], [[" ".join(reference)]])
    statistics = (*score.counts, *score.totals, score.sys_len, score.ref_len)
    tallies = dict(zip(BLEU_TALLIES, statistics, strict=True))
    if not (output and reference):
        return tallies
    return tallies | {
        "average_lagging": average_lagging(delays, source_length, len(reference)),
        "length_adaptive_lagging": average_lagging(delays, source_length, max(len(reference), len(output))),
        "average_proportion": sum(delays) / (source_length * len(reference)),
        "timed": 1,
    }


METRICS = Metrics(
    (
        Score("bleu", BLEU_TALLIES, corpus_bleu),
        *(Score(name, (name, "timed"), truediv, higher_is_better=False) for name in LATENCY_METRICS),
    ),
    counts=("inexact_optima", "next_word_guesses", "verb_guesses"),
    objective="return",
    higher_is_better=True,
)

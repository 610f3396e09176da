"""sacreBLEU, and the measures of lag as SimulEval defines them."""

from collections.abc import Sequence
from functools import cache
from operator import truediv
from typing import Any

from rllib_parse.core.metrics import Metrics, Score
from rllib_parse.utils.errors import extra

LAGS = ("average_lagging", "length_adaptive_lagging", "average_proportion")
BLEU_TALLIES = (
    *(f"{kind}_{size}" for kind in ("matches", "grams") for size in range(1, 5)),
    "said",
    "wanted",
)


@cache
def _scorer() -> Any:
    """`force` only hushes a warning that the text is tokenised already."""
    scorer = extra("sacrebleu", "translation").BLEU(lowercase=True, force=True)
    scorer.corpus_score([""], [[""]])  # It has no signature until it has seen a reference.
    return scorer


def signature() -> str:
    return str(_scorer().get_signature())


def corpus_bleu(*tallies: float) -> float:
    *counts, said, wanted = tallies
    return _scorer().compute_bleu(counts[:4], counts[4:], round(said), round(wanted), "exp").score


def lagging(delays: Sequence[int], source_length: int, target_length: int) -> float:
    """The source words by which the output trails an even pace, up to its first word after the last."""
    counted = next((place for place, delay in enumerate(delays, 1) if delay >= source_length), len(delays))
    return sum(delays[place] - place * source_length / target_length for place in range(counted)) / counted


def tallies_of(
    output: Sequence[str], delays: Sequence[int], source_length: int, reference: Sequence[str]
) -> dict[str, float]:
    """`delays` has, for each word said, the source words read by then. With no output, lag is not defined."""
    found = _scorer().corpus_score([" ".join(output)], [[" ".join(reference)]])
    tallies = dict(
        zip(BLEU_TALLIES, (*found.counts, *found.totals, found.sys_len, found.ref_len), strict=True)
    )
    if not (output and reference):
        return tallies
    lags = (
        lagging(delays, source_length, len(reference)),
        lagging(delays, source_length, max(len(reference), len(output))),
        sum(delays) / (source_length * len(reference)),
    )
    return tallies | dict(zip(LAGS, lags, strict=True)) | {"timed": 1}


METRICS = Metrics(
    (
        Score("bleu", BLEU_TALLIES, corpus_bleu),
        *(Score(name, (name, "timed"), truediv, higher_is_better=False) for name in LAGS),
    ),
    counts=("inexact_optima", "next_word_guesses", "verb_guesses"),
    objective="return",
    higher_is_better=True,
)

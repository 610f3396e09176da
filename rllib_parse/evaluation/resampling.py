"""Intervals over runs and sentences, for one agent or for the difference between two.

Sentences are resampled, with the same draw in every run and for both agents. Five runs are too few to
resample in the same way. So each resample also draws a variance between runs, as Student's t does, and takes
noise from the part of it that the runs' sentences do not explain.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.core.metrics import Metrics
from rllib_parse.evaluation.intervals import RESAMPLES


class Played(NamedTuple):
    """One run's test."""

    sentences: Sequence[str]
    columns: Mapping[str, Sequence[float | None]]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Resampled(NamedTuple):
    """A measure as found, and then under each resample of the sentences."""

    pooled: np.ndarray  # [1 + RESAMPLES]
    by_run: np.ndarray  # [runs, 1 + RESAMPLES]

    def __sub__(self, other: "Resampled") -> "Resampled":
        """Run by run."""
        return Resampled(self.pooled - other.pooled, self.by_run - other.by_run)

    def run_noise(self, seed: int = 0) -> np.ndarray:
        """[RESAMPLES]: how far other runs would move the pooled figure."""
        runs = self.by_run[~np.isnan(self.by_run[:, 0])]
        if len(runs) < 2:
            return np.zeros(RESAMPLES)
        moved = runs[:, 1:] - runs[:, :1]
        explained = np.nanmean(moved.var(0, ddof=1))
        stream, freedom = np.random.default_rng(seed), len(runs) - 1
        variances = runs[:, 0].var(ddof=1) * freedom / stream.chisquare(freedom, RESAMPLES)
        return np.sqrt((variances - explained).clip(min=0) / len(runs)) * stream.normal(size=RESAMPLES)

    def estimate(self) -> Estimate:
        return interval(self.pooled, self.run_noise())


def interval(resamples: np.ndarray, noise: np.ndarray | float = 0.0) -> Estimate:
    """95%. The first of `resamples` is the figure as found."""
    if np.isnan(resamples[0]):
        return Estimate(np.nan, np.nan, np.nan)
    low, high = np.nanpercentile(resamples[1:] + noise, [2.5, 97.5])
    return Estimate(float(resamples[0]), float(low), float(high))


class Resampler:
    def __init__(self, sentences: Sequence[str], metrics: Metrics) -> None:
        """Only these `sentences` count."""
        self.place = {name: place for place, name in enumerate(sorted(set(sentences)))}
        self.scores, count = {score.name: score for score in metrics.scores}, len(self.place)
        drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
        self.weights = np.concatenate([np.ones((1, count)), drawn], dtype=np.float32)

    def resampled(self, runs: Sequence[Played], measure: str) -> Resampled:
        """`measure` is a score, or a column whose mean is wanted."""
        score = self.scores.get(measure)
        names = score.tallies if score else (measure,)
        formula: Callable[..., np.ndarray] = score.formula if score else np.divide  # type: ignore[assignment]
        sums = np.array([self._sums(run, names, with_count=not score) for run in runs])
        with np.errstate(invalid="ignore", divide="ignore"):
            return Resampled(
                _applied(formula, sums.sum(0)), np.array([_applied(formula, own) for own in sums])
            )

    def _sums(self, run: Played, names: Sequence[str], with_count: bool) -> np.ndarray:
        """[tallies, 1 + RESAMPLES]. A sentence that lacks the measure is left out."""
        blank = [None] * len(run.sentences)
        values = np.array([run.columns.get(name, blank) for name in names], float)
        kept = np.array([name in self.place for name in run.sentences]) & ~np.isnan(values).any(0)
        places = [self.place[name] for name, is_kept in zip(run.sentences, kept, strict=True) if is_kept]
        tallies = np.concatenate([values[:, kept], np.ones((int(with_count), len(places)))])
        return tallies @ self.weights[:, places].T


def _applied(formula: Callable[..., np.ndarray], sums: np.ndarray) -> np.ndarray:
    """Another package's formula may take only plain numbers."""
    try:
        return np.asarray(formula(*sums), float)
    except (TypeError, ValueError):
        return np.array([formula(*one) for one in sums.T], float)

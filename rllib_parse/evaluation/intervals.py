"""Intervals over runs and sentences, for one agent or for the difference between two.

Sentences are resampled, with the same draw in every run and for both agents. Five runs are too few to
resample in the same way. So each resample also draws a variance between runs, as Student's t does, and takes
noise from the part of it that the runs' sentences do not explain.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.core.metrics import Metrics, Score

RESAMPLES = 2000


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


def _draws(count: int) -> np.ndarray:
    """[1 + RESAMPLES, count]: how often each sentence counts: once, and then in each resample.

    Equal numbers of sentences get equal draws, so that two results can be paired.
    """
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES) if count else 0
    return np.vstack([np.ones(count), np.zeros((RESAMPLES, count)) + drawn], dtype=np.float32)


def sum_resamples(values: np.ndarray) -> np.ndarray:
    """[1 + RESAMPLES, ...]: the sum of `values` [sentences, ...], and then its bootstrap."""
    return np.tensordot(_draws(len(values)), values.astype(float), 1)


def ratio_resamples(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """[1 + RESAMPLES]: the ratio of two sums over sentences, and then its bootstrap."""
    with np.errstate(invalid="ignore"):
        return sum_resamples(above) / sum_resamples(below)


class Resampler:
    def __init__(self, sentences: Sequence[str], metrics: Metrics) -> None:
        """Only these `sentences` count."""
        self.place = {name: place for place, name in enumerate(sorted(set(sentences)))}
        self.scores, count = {score.name: score for score in metrics.scores}, len(self.place)
        self.weights = _draws(count)

    def resampled(self, runs: Sequence[Played], measure: str) -> Resampled:
        """`measure` is a score, or a column whose mean is wanted."""
        score = self.scores.get(measure, Score(measure, (measure,), None))
        formula: Callable[..., np.ndarray] = score.formula or np.divide  # type: ignore[assignment]
        sums = np.array([self._sums(run, score.tallies, with_count=not score.formula) for run in runs])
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


def mean_over_runs(runs: Sequence[np.ndarray], sentences: Sequence[Sequence[object]] = ()) -> Estimate:
    """The mean of one measure, from its value on each run's `sentences`. By default, all have the same."""
    names = [[str(one) for one in own] for own in sentences or [range(len(run)) for run in runs]]
    played = [Played(own, {"value": run.tolist()}) for own, run in zip(names, runs, strict=True)]
    return Resampler([name for own in names for name in own], Metrics()).resampled(played, "value").estimate()


def mean_and_error(runs: Sequence[np.ndarray]) -> tuple[float, float]:
    """Each run's mean and standard error, both averaged over the runs, as the paper gives them."""
    runs = [run for run in runs if len(run)]
    if not runs:
        return np.nan, np.nan
    errors = [run.std(ddof=1) / np.sqrt(len(run)) if len(run) > 1 else np.nan for run in runs]
    return float(np.mean([run.mean() for run in runs])), float(np.mean(errors))


def mean_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean, and its 95% Student's t interval."""
    from scipy import stats

    if len(values) < 2:
        return float(values[0]) if values else np.nan, np.nan, np.nan
    mean = float(np.mean(values))
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return mean, mean - margin, mean + margin

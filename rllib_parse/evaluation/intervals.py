"""95% confidence intervals over runs and sentences, for one agent or for the difference between two.

Sentences are bootstrapped, with the same resamples in every run and for both agents. Five runs are too few to
bootstrap in the same way. So each resample also draws a variance between runs, as Student's t does, and adds
noise for the part of that variance that the sampling of sentences does not explain.

An array of length 1 + RESAMPLES holds a figure's observed value, and then its value under each resample.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rllib_parse.core.metrics import Metrics, Score

RESAMPLES = 2000


class RunColumns(NamedTuple):
    """One run's results on its test sentences."""

    sentences: Sequence[str]  # A unique id for each.
    columns: Mapping[str, Sequence[float | None]]  # By measure, its value on each sentence.


class Estimate(NamedTuple):
    """An observed value, and its 95% interval."""

    value: float
    low: float
    high: float


class Resampled(NamedTuple):
    """A measure's observed value and its bootstrap over sentences, for the runs together and for each."""

    pooled: np.ndarray  # [1 + RESAMPLES]
    by_run: np.ndarray  # [runs, 1 + RESAMPLES]

    def __sub__(self, other: "Resampled") -> "Resampled":
        """Returns the difference between two agents whose runs are paired in order."""
        return Resampled(self.pooled - other.pooled, self.by_run - other.by_run)

    def run_noise(self, seed: int = 0) -> np.ndarray:
        """Returns draws, [RESAMPLES], of how far another set of runs would move the pooled figure."""
        runs = self.by_run[~np.isnan(self.by_run[:, 0])]
        if len(runs) < 2:
            return np.zeros(RESAMPLES)
        shifts = runs[:, 1:] - runs[:, :1]
        sentence_variance = np.nanmean(shifts.var(0, ddof=1))
        rng = np.random.default_rng(seed)
        degrees = len(runs) - 1
        run_variances = runs[:, 0].var(ddof=1) * degrees / rng.chisquare(degrees, RESAMPLES)
        unexplained = (run_variances - sentence_variance).clip(min=0)
        return np.sqrt(unexplained / len(runs)) * rng.normal(size=RESAMPLES)

    def estimate(self) -> Estimate:
        """Returns the pooled value, with its interval over both sentences and runs."""
        return interval(self.pooled, self.run_noise())


def interval(resamples: np.ndarray, noise: np.ndarray | float = 0.0) -> Estimate:
    """Returns the 95% percentile interval of `resamples` [1 + RESAMPLES] plus `noise` [RESAMPLES]."""
    if np.isnan(resamples[0]):
        return Estimate(np.nan, np.nan, np.nan)
    low, high = np.nanpercentile(resamples[1:] + noise, [2.5, 97.5])
    return Estimate(float(resamples[0]), float(low), float(high))


def _bootstrap_weights(count: int) -> np.ndarray:
    """Returns how often each of `count` sentences is counted, [1 + RESAMPLES, count]. Row 0 is all ones.

    The seed is fixed, so that two results on the same sentences get the same weights and can be paired.
    """
    weights = np.ones((1 + RESAMPLES, count), np.float32)
    if count:
        weights[1:] = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return weights


def sum_resamples(values: np.ndarray) -> np.ndarray:
    """Returns the sum of `values` [sentences, ...] and its bootstrap, [1 + RESAMPLES, ...]."""
    return np.tensordot(_bootstrap_weights(len(values)), values.astype(float), 1)


def ratio_resamples(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Returns the ratio of two sums over sentences and its bootstrap, [1 + RESAMPLES]."""
    with np.errstate(invalid="ignore"):
        return sum_resamples(numerators) / sum_resamples(denominators)


class Resampler:
    """Bootstraps measures over a fixed set of sentences. It ignores any others that a run has played."""

    def __init__(self, sentences: Sequence[str], metrics: Metrics) -> None:
        self.sentence_index = {sentence: index for index, sentence in enumerate(sorted(set(sentences)))}
        self.scores = {score.name: score for score in metrics.scores}
        self.weights = _bootstrap_weights(len(self.sentence_index))

    def resampled(self, runs: Sequence[RunColumns], measure: str) -> Resampled:
        """Returns the bootstrap of `measure`, which is one of the scores, or a column to be averaged."""
        score = self.scores.get(measure, Score(measure, (measure,), None))
        formula = score.formula or np.divide  # A mean is a sum divided by a count.
        sums = np.array([self._tally_sums(run, score.tallies, with_count=not score.formula) for run in runs])
        with np.errstate(invalid="ignore", divide="ignore"):
            pooled = _apply_formula(formula, sums.sum(0))
            by_run = np.array([_apply_formula(formula, run_sums) for run_sums in sums])
        return Resampled(pooled, by_run)

    def _tally_sums(self, run: RunColumns, names: Sequence[str], with_count: bool) -> np.ndarray:
        """Returns the sums of these columns, [names, 1 + RESAMPLES], over the sentences that have them all.

        If `with_count`, a further row counts those sentences.
        """
        missing = [None] * len(run.sentences)
        values = np.array([run.columns.get(name, missing) for name in names], float)
        is_known = np.array([sentence in self.sentence_index for sentence in run.sentences])
        kept = is_known & ~np.isnan(values).any(0)
        indices = [
            self.sentence_index[sentence]
            for sentence, is_kept in zip(run.sentences, kept, strict=True)
            if is_kept
        ]
        tallies = np.concatenate([values[:, kept], np.ones((int(with_count), len(indices)))])
        return tallies @ self.weights[:, indices].T


def _apply_formula(formula: Callable[..., ArrayLike], sums: np.ndarray) -> np.ndarray:
    """Returns a score under each resample, from the `sums` [tallies, 1 + RESAMPLES] of its tallies."""
    try:
        return np.asarray(formula(*sums), float)
    except (TypeError, ValueError):  # Another package's formula may take only plain numbers.
        return np.array([formula(*resample) for resample in sums.T], float)


def mean_over_runs(runs: Sequence[np.ndarray], sentences: Sequence[Sequence[object]] = ()) -> Estimate:
    """Returns the mean of one measure and its interval, from each run's value on each of its sentences.

    `sentences` has each run's sentence ids. By default, all runs played the same ones, in the same order.
    """
    sentences = sentences or [range(len(values)) for values in runs]
    played = [
        RunColumns([str(sentence) for sentence in run_sentences], {"value": values.tolist()})
        for run_sentences, values in zip(sentences, runs, strict=True)
    ]
    resampler = Resampler([sentence for run in played for sentence in run.sentences], Metrics())
    return resampler.resampled(played, "value").estimate()


def mean_and_error(runs: Sequence[np.ndarray]) -> tuple[float, float]:
    """Returns each run's mean and standard error, both averaged over the runs, as the paper gives them."""
    runs = [run for run in runs if len(run)]
    if not runs:
        return np.nan, np.nan
    errors = [run.std(ddof=1) / np.sqrt(len(run)) if len(run) > 1 else np.nan for run in runs]
    return float(np.mean([run.mean() for run in runs])), float(np.mean(errors))


def mean_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """Returns the mean and the ends of its 95% Student's t interval, which are NaN for under two values."""
    from scipy import stats

    if len(values) < 2:
        mean = float(values[0]) if values else np.nan
        return mean, np.nan, np.nan
    mean = float(np.mean(values))
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return mean, mean - margin, mean + margin

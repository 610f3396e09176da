"""Uncertainty over sentences and seeds."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 2000


def mean_and_error(runs: Sequence[np.ndarray]) -> tuple[float, float]:
    """Each run's mean and standard error, both averaged over the runs, as the paper gives them."""
    runs = [run for run in runs if len(run)]
    if not runs:
        return np.nan, np.nan
    errors = [run.std(ddof=1) / np.sqrt(len(run)) if len(run) > 1 else np.nan for run in runs]
    return float(np.mean([run.mean() for run in runs])), float(np.mean(errors))


def bootstrap_interval(runs: Sequence[np.ndarray], same_sentences: bool) -> tuple[float, float]:
    """A 95% percentile interval for the mean of the runs' means, resampling runs and sentences.

    Runs on the same sentences share each resample of them, or the interval would be too narrow.
    """
    if not all(len(run) for run in runs):
        return np.nan, np.nan
    stream = np.random.default_rng(0)
    picks = [stream.integers(len(run), size=(RESAMPLES, len(run))) for run in runs]
    means = np.stack(
        [run[picks[0] if same_sentences else own].mean(1) for run, own in zip(runs, picks, strict=True)], 1
    )
    resampled = np.take_along_axis(means, stream.integers(len(runs), size=means.shape), 1).mean(1)
    low, high = np.percentile(resampled, [2.5, 97.5])
    return float(low), float(high)


def mean_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean, and its 95% Student's t interval."""
    from scipy import stats

    if len(values) < 2:
        return float(values[0]) if values else np.nan, np.nan, np.nan
    mean = float(np.mean(values))
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return mean, mean - margin, mean + margin


def sum_resamples(values: np.ndarray) -> np.ndarray:
    """[1 + RESAMPLES, ...]: the sum of `values` [sentences, ...], and then its bootstrap.

    Equal numbers of sentences get equal draws, so that two results can be paired.
    """
    picks = np.random.default_rng(0).integers(max(1, len(values)), size=(1 + RESAMPLES, len(values)))
    picks[0] = np.arange(len(values))
    return values[picks].sum(1)


def ratio_resamples(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """[1 + RESAMPLES]: the ratio of two sums over sentences, and then its bootstrap."""
    with np.errstate(invalid="ignore"):
        return sum_resamples(above) / sum_resamples(below)

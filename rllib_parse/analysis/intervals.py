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

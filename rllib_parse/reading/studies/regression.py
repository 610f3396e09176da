"""The cross-validated regression of reading times on one measure, beyond a baseline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.reading.lexical import LEXICAL_COLUMNS
from rllib_parse.reading.rows import Row
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Results

LAGS = (0, 1, 2)  # A word's cost spills over onto the next two words.
SPILLOVER_PREDICTORS = LEXICAL_COLUMNS  # Entered at every lag.
POSITION_PREDICTORS = ("zone", "sentence_position", "ends_sentence")  # Entered for the word itself.
MIN_WORDS_PER_COEFFICIENT = 3


class FoldFit(NamedTuple):
    """A linear model that was fitted without one fold, and its scores on that fold."""

    coefficients: np.ndarray
    mean_log_likelihood: float
    squared_error: float


class Regression(NamedTuple):
    """How far one measure improves on the baseline."""

    words: int
    r2_without: float  # Both are of held-out words.
    r2_with: float
    gains: np.ndarray  # [folds]: the gain in the mean log-likelihood of a held-out word.
    slopes: list[Results]  # At each of `LAGS`, and then their sum.

    def gain(self, confidence: float = 0.95) -> tuple[float, float, float]:
        """Returns the mean gain, and the ends of its Student's t interval over the folds."""
        from scipy import stats

        mean = float(self.gains.mean())
        margin = float(stats.t.ppf((1 + confidence) / 2, len(self.gains) - 1) * stats.sem(self.gains))
        return mean, mean - margin, mean + margin

    def summary(self) -> Results:
        """Returns the row of a study's table `fit`, which calls the folds stories."""
        gain, low, high = self.gain()
        return {
            "words": self.words,
            "stories": len(self.gains),
            "r2_without": self.r2_without,
            "r2_with": self.r2_with,
            "log_likelihood_gain": gain,
            "low": low,
            "high": high,
            "stories_improved": int((self.gains > 0).sum()),
        }


def regress(words: list[Row], measure: str, spillover: Sequence[str] = SPILLOVER_PREDICTORS) -> Regression:
    """Fits the words' mean reading times by least squares, with and without the column `measure`.

    The baseline has `POSITION_PREDICTORS`, and the columns `spillover` at each lag. Each item is held out in
    turn, or each `group` if the words have one.
    """
    design, times, folds = _design(words, measure, spillover)
    fold_names = np.unique(folds)
    if len(fold_names) < 3:
        raise InputError(
            f"only {len(fold_names)} stories or items have words with every predictor, and three are needed"
        )
    if len(times) < (needed := MIN_WORDS_PER_COEFFICIENT * design.shape[1]):
        raise InputError(f"only {len(times)} words have a time and every predictor, and {needed} are needed")
    baseline_width = design.shape[1] - len(LAGS)
    gains, fold_slopes = [], []
    squared_errors = np.zeros(2)  # Without the measure, and with it.
    for fold in fold_names:
        baseline = _fit_fold(design[:, :baseline_width], times, folds == fold)
        full = _fit_fold(design, times, folds == fold)
        squared_errors += baseline.squared_error, full.squared_error
        gains.append(full.mean_log_likelihood - baseline.mean_log_likelihood)
        fold_slopes.append(full.coefficients[baseline_width:])

    r2_without, r2_with = (1 - squared_errors / np.square(times - times.mean()).sum()).tolist()
    slopes = np.linalg.lstsq(design, times)[0][baseline_width:]
    slope_rows = _slope_rows(slopes, np.array(fold_slopes))
    return Regression(len(times), r2_without, r2_with, np.array(gains), slope_rows)


def _design(
    words: list[Row], measure: str, spillover: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the design matrix, the times and the folds of the words that have no missing value.

    The matrix's last columns are the measure at each of `LAGS`.
    """
    items = np.array([word["item"] for word in words])
    folds = np.array([word.get("group", word["item"]) for word in words])

    def column(name: str, lag: int = 0) -> np.ndarray:
        """Returns the values of `lag` words earlier, or NaN where that word is in another item."""
        values = np.array([word.get(name) for word in words], float)
        return np.where(np.roll(items, lag) == items, np.roll(values, lag), np.nan)

    columns = [np.ones(len(words)), *map(column, POSITION_PREDICTORS)]
    columns += [column(name, lag) for name in (*spillover, measure) for lag in LAGS]
    design = np.stack(columns, 1)
    times = column("time")
    is_complete = np.isfinite(design).all(1) & np.isfinite(times)
    return design[is_complete], times[is_complete], folds[is_complete]


def _fit_fold(design: np.ndarray, times: np.ndarray, is_held_out: np.ndarray) -> FoldFit:
    from scipy import stats

    coefficients = np.linalg.lstsq(design[~is_held_out], times[~is_held_out])[0]
    residuals = times - design @ coefficients
    log_likelihoods = stats.norm.logpdf(residuals[is_held_out], scale=residuals[~is_held_out].std())
    return FoldFit(coefficients, log_likelihoods.mean(), np.square(residuals[is_held_out]).sum())


def _slope_rows(slopes: np.ndarray, fold_slopes: np.ndarray) -> list[Results]:
    """Returns a row for the slope at each lag and for their sum, with 95% intervals.

    The words of a story are not independent, so the intervals are a jackknife over the folds, from the
    [folds, lags] slopes that were fitted without each.
    """
    from scipy import stats

    slopes = np.append(slopes, slopes.sum())
    fold_slopes = np.column_stack([fold_slopes, fold_slopes.sum(1)])
    degrees_of_freedom = len(fold_slopes) - 1
    margins = stats.t.ppf(0.975, degrees_of_freedom) * np.sqrt(degrees_of_freedom) * fold_slopes.std(0)
    return [
        {"words_back": str(lag), "ms_per_step": slope, "low": slope - margin, "high": slope + margin}
        for lag, slope, margin in zip((*LAGS, "sum"), slopes.tolist(), margins.tolist(), strict=True)
    ]

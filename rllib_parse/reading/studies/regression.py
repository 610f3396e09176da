"""Does effort predict reading times, beyond the usual predictors?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rllib_parse.evaluation.intervals import mean_interval
from rllib_parse.utils.errors import InputError

LAGS = (0, 1, 2)
SPILLING = ("length", "log_frequency", "surprisal", "has_punctuation")
LOCAL = ("zone", "sentence_position", "ends_sentence")
Words = list[dict[str, Any]]


def regress(words: Words, effort: str = "steps", spilling: Sequence[str] = SPILLING) -> dict[str, Any]:
    """Least squares on mean reading times, with and without `effort`.

    Each item is held out in turn, or each `group` if the words have one. The results call them stories.
    """
    from scipy import stats

    def column(name: str, lag: int = 0) -> np.ndarray:
        values = np.array([word[name] for word in words], float)
        return np.where(np.roll(item, lag) == item, np.roll(values, lag), np.nan)

    item = np.array([word["item"] for word in words])
    story = np.array([word.get("group", word["item"]) for word in words])
    usual = [
        np.ones(len(words)),
        *map(column, LOCAL),
        *(column(name, lag) for name in spilling for lag in LAGS),
    ]
    design, times = np.stack([*usual, *(column(effort, lag) for lag in LAGS)], 1), column("time")
    is_kept = np.isfinite(design).all(1) & np.isfinite(times)
    design, times, story = design[is_kept], times[is_kept], story[is_kept]
    if len(stories := np.unique(story)) < 3:
        raise InputError(
            f"only {len(stories)} stories or items have words with every predictor, and three are needed"
        )

    gains, slopes, errors = [], [], np.zeros(2)
    for held_out in (story == one for one in stories):
        likelihoods = []
        for model, own in enumerate((design[:, : len(usual)], design)):
            weights = np.linalg.lstsq(own[~held_out], times[~held_out])[0]
            residuals = times - own @ weights
            likelihoods.append(
                stats.norm.logpdf(residuals[held_out], scale=residuals[~held_out].std()).mean()
            )
            errors[model] += np.square(residuals[held_out]).sum()
        gains.append(likelihoods[1] - likelihoods[0])
        slopes.append(weights[len(usual) :])

    # Words of one story are not independent, so the intervals are a jackknife over stories.
    whole, left_out = np.linalg.lstsq(design, times)[0][len(usual) :], np.array(slopes)
    whole, left_out = np.append(whole, whole.sum()), np.column_stack([left_out, left_out.sum(1)])
    margins = stats.t.ppf(0.975, len(stories) - 1) * np.sqrt(len(stories) - 1) * left_out.std(0)
    r_squared = (1 - errors / np.square(times - times.mean()).sum()).tolist()
    fit = {"words": len(times), "stories": len(stories), "r2_without": r_squared[0], "r2_with": r_squared[1]}
    fit |= dict(zip(("log_likelihood_gain", "low", "high"), mean_interval(gains), strict=True))
    return {
        "fit": [fit | {"stories_improved": int(sum(gain > 0 for gain in gains))}],
        "slopes": [
            {"words_back": str(lag), "ms_per_step": slope, "low": slope - margin, "high": slope + margin}
            for lag, slope, margin in zip((*LAGS, "sum"), whole.tolist(), margins.tolist(), strict=True)
        ],
    }

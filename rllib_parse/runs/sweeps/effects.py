"""Measures which of a sweep's settings mattered, by comparing its trials at one budget."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import optuna
from scipy import stats

from rllib_parse.runs.sweeps.drawing import optuna_study
from rllib_parse.runs.sweeps.record import TrialRecord
from rllib_parse.runs.sweeps.search_space import LISTS, Space, SweepPlan
from rllib_parse.utils.types import Results, Settings

FEWEST_TRIALS = 8  # For importances, so that the best quarter holds two whole trials.
BEST_SHARE = 0.25  # Importance is measured for reaching this top share of the trials.
RANGE_PARTS = 3  # A range is cut into this many groups, whose effects are compared.


class ScoredTrial(NamedTuple):
    """A trial's drawn settings, and its score at the stage where trials are compared."""

    settings: Settings
    score: float  # On validation.


class Effect(NamedTuple):
    """The trials with some values of a setting, against the other trials that have the setting."""

    setting: str
    values: str
    trials: int
    mean: float
    effect: float | None  # `mean` less that of the others.
    low: float | None  # The ends of Welch's 95% interval for `effect`.
    high: float | None


def compared_stage(plan: SweepPlan) -> int:
    """Returns the last stage that trials reach whatever their scores. ASHA stops some after the first."""
    return 1 if plan.options.scheduler == "asha" else plan.options.stages


def score_at(plan: SweepPlan, trial: TrialRecord, stage: int) -> float | None:
    """Returns the validation score after that stage, or None if the trial did not train for all of it."""
    stages = plan.options.stages
    for row in trial.history:
        if row.get("progress", row["stage"] / stages) >= stage / stages:
            return row[plan.measures[0]]
    return None


def comparable_trials(plan: SweepPlan, trials: Sequence[TrialRecord]) -> list[ScoredTrial]:
    """Returns the trials with their scores at `compared_stage`.

    Under population-based training there are none, since no trial keeps its settings or its weights.
    """
    if plan.options.scheduler == "pbt":
        return []
    scores = [(trial, score_at(plan, trial, compared_stage(plan))) for trial in trials]
    return [ScoredTrial(trial.settings, score) for trial, score in scores if score is not None]


def importances(plan: SweepPlan, trials: Sequence[ScoredTrial]) -> dict[str, float]:
    """Returns each setting's share in reaching the best quarter of trials, by PED-ANOVA, largest first."""
    if len(trials) < FEWEST_TRIALS or not plan.spaces or len({trial.score for trial in trials}) == 1:
        return {}
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=BEST_SHARE)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # For a setting with one trial.
        shares = optuna.importance.get_param_importances(optuna_study(plan, trials), evaluator=evaluator)
    names = sorted(shares, key=lambda name: (-shares[name], name))  # Optuna's order of ties varies.
    return {name: float(shares[name]) for name in names}


def effects(name: str, space: Space, trials: Sequence[ScoredTrial]) -> list[Effect]:
    """Returns the effect of each listed value of a setting, or of each third of its range."""
    trials = [trial for trial in trials if name in trial.settings]
    scores = np.array([trial.score for trial in trials])
    rows = []
    for label, is_member in _groups(space, [trial.settings[name] for trial in trials]):
        if is_member.any():
            members, others = scores[is_member], scores[~is_member]
            rows.append(
                Effect(name, label, len(members), float(members.mean()), *_difference(members, others))
            )
    return rows


def _groups(space: Space, values: list) -> Iterator[tuple[str, np.ndarray]]:
    """Yields a label for each part of the space, and which of `values` lie in it."""
    if space.kind in LISTS:
        for listed in space.values:
            yield str(listed), np.array([value == listed for value in values], bool)
        return
    first, last = space.values
    if space.kind == "integer":
        bounds = np.unique(np.linspace(first, last + 1, RANGE_PARTS + 1).round().astype(int))
        labels = [f"{low} to {high - 1}" if low < high - 1 else str(low) for low, high in pairwise(bounds)]
    else:
        bounds = (np.geomspace if space.kind == "log_uniform" else np.linspace)(first, last, RANGE_PARTS + 1)
        labels = [f"{low:.3g} to {high:.3g}" for low, high in pairwise(bounds)]
    parts = np.digitize(values, bounds[1:-1])
    for part, label in enumerate(labels):
        yield label, parts == part


def _difference(members: np.ndarray, others: np.ndarray) -> tuple[float | None, float | None, float | None]:
    """Returns the difference of the means and the ends of Welch's 95% interval, or None where undefined."""
    if not len(others):
        return None, None, None
    difference = float(members.mean() - others.mean())
    if min(len(members), len(others)) < 2 or not (np.ptp(members) or np.ptp(others)):
        return difference, None, None
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # For a group of equal scores.
        low, high = stats.ttest_ind(members, others, equal_var=False).confidence_interval()
    return difference, float(low), float(high)


def best_by_compute(plan: SweepPlan, trials: Sequence[TrialRecord]) -> list[Results]:
    """Returns a row for each complete trial that beat those before it, with the training spent by then.

    `trials` are in the order in which they began. Those that were stopped or failed count as spent too.
    """
    objective = plan.measures[0]
    sign = -1 if plan.metrics.higher_is_better else 1
    rows: list[Results] = []
    seconds = 0.0
    for trial in trials:
        if not trial.history:
            continue
        seconds += trial.history[-1]["seconds"]
        score = trial.history[-1][objective]
        if trial.status == "complete" and (not rows or sign * score < sign * rows[-1][objective]):
            rows.append({"trial": trial.name, "training_minutes": seconds / 60, objective: score})
    return rows

"""A sweep's plots."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rllib_parse.experiments.sweep_effects import ScoredTrial
from rllib_parse.training.tune.record import TrialRecord
from rllib_parse.training.tune.search_space import RANGES, SweepPlan


def learning_curves(plan: SweepPlan, ranking: Sequence[TrialRecord]) -> Figure:
    """Draws each trial's validation score against its steps, and marks the first of `ranking`."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for rank, trial in enumerate(ranking):
        style: dict[str, Any] = (
            {"color": "grey", "alpha": 0.5} if rank else {"color": "C3", "zorder": 3, "label": "ranked first"}
        )
        steps, scores = ([row[name] for row in trial.history] for name in ("steps", plan.measures[0]))
        axes.plot(steps, scores, "o-", markersize=3, **style)
    axes.set(xlabel="steps", ylabel=f"validation {plan.metrics.objective}")
    _scale_scores(axes, plan)
    axes.legend()
    return figure


def scores_by_setting(
    plan: SweepPlan, trials: Sequence[ScoredTrial], names: Sequence[str], budget: str
) -> Figure:
    """Draws a panel for each of the settings `names`, with a point for each trial that has it."""
    columns = min(4, len(names))
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(max(5, 3.2 * columns), 0.4 + 2.8 * rows), layout="constrained")
    for place, name in enumerate(names, 1):
        axes, space = figure.add_subplot(rows, columns, place), plan.spaces[name]
        values = [trial.settings[name] for trial in trials if name in trial.settings]
        scores = [trial.score for trial in trials if name in trial.settings]
        axes.scatter(
            values if space.kind in RANGES else list(map(space.values.index, values)), scores, alpha=0.6
        )
        if space.kind not in RANGES:
            axes.set_xticks(range(len(space.values)), list(map(str, space.values)), parse_math=False)
        elif space.kind == "log_uniform":
            axes.set_xscale("log")
        axes.set_xlabel(name, parse_math=False)
        _scale_scores(axes, plan)
    figure.suptitle(f"Validation {plan.metrics.objective} {budget}", fontsize="medium")
    return figure


def best_against_compute(
    plan: SweepPlan, records: Sequence[Mapping[str, Any]], total_minutes: float
) -> Figure:
    """Draws the rows of `best_by_compute`, and carries the last of them on to the end of the search."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    minutes, scores = ([row[name] for row in records] for name in ("training_minutes", plan.measures[0]))
    axes.step([*minutes, total_minutes], [*scores, scores[-1]], "o-", where="post", markevery=slice(-1))
    axes.set(
        xlabel="minutes of training, over all trials", ylabel=f"best validation {plan.metrics.objective}"
    )
    axes.set_xlim(left=0)
    return figure


def _scale_scores(axes: Axes, plan: SweepPlan) -> None:
    if plan.metrics.objective == "regret":  # It falls over orders of magnitude, towards zero.
        axes.set_yscale("symlog", linthresh=1)
        axes.yaxis.set_major_formatter("{x:g}")

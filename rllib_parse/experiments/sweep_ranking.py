"""A sweep's ranked table and plots."""

import math
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rllib_parse.core.metrics import Metrics
from rllib_parse.core.summary import NO_SCORES
from rllib_parse.training.tune.record import TrialRecord
from rllib_parse.training.tune.search_space import RANGES, SweepPlan
from rllib_parse.utils import tables
from rllib_parse.utils.files import atomically, write_text


def ranked(outcomes: list[TrialRecord], metrics: Metrics = NO_SCORES) -> list[TrialRecord]:
    """Complete trials come first: a stopped one was validated early, and with a step limit."""

    sign = -1 if metrics.higher_is_better else 1

    def key(outcome: TrialRecord) -> tuple[bool, bool, float]:
        loss = sign * outcome.history[-1][f"validation_{metrics.objective}"] if outcome.history else math.inf
        return outcome.has_failed, outcome.status != "complete", loss

    return sorted(outcomes, key=key)


def _last_stage(plan: SweepPlan, trial: TrialRecord) -> dict[str, float]:
    last = trial.history[-1] if trial.history else {}
    return {name: last[name] for name in ("steps", "seconds", *plan.measures) if name in last}


def write_ranking(folder: Path, plan: SweepPlan, outcomes: list[TrialRecord]) -> list[dict[str, Any]]:
    rows = [
        {"rank": rank, "trial": one.name, **_last_stage(plan, one), "status": one.status}
        | {name + "_setting" * (name == "steps"): value for name, value in one.settings.items()}
        for rank, one in enumerate(outcomes, 1)
    ]
    write_text(folder / "trials.csv", tables.csv_text(rows))
    write_text(folder / "trials.md", tables.markdown(rows))
    if measured := [one for one in outcomes if one.history]:
        _save(_curves(plan, measured), folder / "curves.png")
        if plan.spaces:
            _save(_effects(plan, measured), folder / "parameters.png")
    return rows


def _curves(plan: SweepPlan, outcomes: list[TrialRecord]) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for rank, outcome in enumerate(outcomes):
        style: dict[str, Any] = (
            {"color": "grey", "alpha": 0.5} if rank else {"color": "C3", "zorder": 3, "label": "ranked first"}
        )
        axes.plot(
            *zip(*((row["steps"], row[plan.measures[0]]) for row in outcome.history), strict=True),
            "o-",
            markersize=3,
            **style,
        )
    axes.set(xlabel="steps", ylabel=f"validation {plan.metrics.objective}")
    axes.set_ylim(bottom=0 if plan.metrics.objective == "regret" else None)
    axes.legend()
    return figure


def _effects(plan: SweepPlan, outcomes: list[TrialRecord]) -> Figure:
    columns = min(4, len(plan.spaces))
    rows = math.ceil(len(plan.spaces) / columns)
    figure = Figure(figsize=(3.2 * columns, 2.8 * rows), layout="constrained")
    for place, (name, space) in enumerate(plan.spaces.items(), 1):
        axes, is_range = figure.add_subplot(rows, columns, place), space.kind in RANGES
        for outcome in outcomes:
            value = outcome.settings[name]
            fill = "C0" if outcome.status == "complete" else "none"
            axes.scatter(
                value if is_range else space.values.index(value),
                outcome.history[-1][plan.measures[0]],
                edgecolors="C0",
                facecolors=fill,
            )
        if not is_range:
            axes.set_xticks(range(len(space.values)), list(map(str, space.values)), parse_math=False)
        elif space.kind == "log_uniform":
            axes.set_xscale("log")
        axes.set_xlabel(name)
        axes.set_ylim(bottom=0 if plan.metrics.objective == "regret" else None)
    figure.supylabel(f"last validation {plan.metrics.objective} (hollow: stopped)", fontsize="medium")
    return figure


def _save(figure: Figure, path: Path) -> None:
    with atomically(path) as scratch:
        figure.savefig(scratch, dpi=120)

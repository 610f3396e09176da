"""Draws learning curves from result files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rllib_parse.evaluation.result_files import Result
from rllib_parse.utils.outputs import saving

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STEPS, SECONDS, VALUE = range(3)  # The columns of a run's curve.
POINTS = 60  # Each line is interpolated at this many.


def draw_curves(agents: Mapping[str, Result], objective: str, path: Path) -> None:
    """Saves a PNG of each agent's validation `objective`, against steps and against seconds.

    Each task has a row of two plots. A line is the mean of an agent's runs, and its band is their range.
    """
    from matplotlib.figure import Figure

    task_names = list(dict.fromkeys(name for result in agents.values() for name in result["tasks"]))
    figure = Figure(figsize=(8, 0.4 + 2.3 * len(task_names)), layout="constrained")
    rows = figure.subplots(len(task_names), 2, squeeze=False, sharey="row")
    for task_name, (steps_axes, seconds_axes) in zip(task_names, rows, strict=True):
        for index, (label, result) in enumerate(agents.items()):
            runs = result["tasks"].get(task_name, {}).get("runs", ())
            curves = [np.array(run["curve"]) for run in runs if run.get("curve")]
            if curves:
                _draw_band(steps_axes, curves, STEPS, label, f"C{index}")
                _draw_band(seconds_axes, curves, SECONDS, label, f"C{index}")
        if objective == "regret":
            steps_axes.set_yscale("symlog", linthresh=1, linscale=0.5)
            steps_axes.set_ylim(0, max(1, steps_axes.get_ylim()[1]))
            steps_axes.yaxis.set_major_formatter("{x:g}")
        steps_axes.set(xlabel="steps", ylabel=f"validation {objective}")
        steps_axes.set_title(task_name, parse_math=False, loc="left", fontsize="medium")
        seconds_axes.set(xlabel="seconds of training")
        if seconds_axes.lines:
            seconds_axes.legend(fontsize="small")
    with saving(path) as buffer:
        figure.savefig(buffer, format="png", dpi=100)


def _draw_band(axes: "Axes", curves: Sequence[np.ndarray], column: int, label: str, colour: str) -> None:
    """Draws the mean and the range of the runs' `curves`, each [validations, 3], against one column.

    It starts where every run has been validated. A run that ends before the others keeps its last value.
    """
    start = max(curve[0, column] for curve in curves)
    stop = max(curve[-1, column] for curve in curves)
    positions = np.linspace(start, stop, POINTS)
    values = np.array([np.interp(positions, curve[:, column], curve[:, VALUE]) for curve in curves])
    axes.plot(positions, values.mean(0), color=colour, label=label.replace("$", r"\$"))
    axes.fill_between(positions, values.min(0), values.max(0), color=colour, alpha=0.15, lw=0)

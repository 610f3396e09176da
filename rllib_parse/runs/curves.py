"""Learning curves from result files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rllib_parse.evaluation.result_files import Result
from rllib_parse.utils.outputs import saving

STEPS, SECONDS, VALUE = range(3)  # The columns of a run's curve.


def draw_curves(agents: Mapping[str, Result], objective: str, path: Path) -> None:
    """A row for each task. A line is the mean of the runs, and its band their range."""
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(name for result in agents.values() for name in result["tasks"]))
    figure = Figure(figsize=(8, 0.4 + 2.3 * len(names)), layout="constrained")
    for name, row in zip(names, figure.subplots(len(names), 2, squeeze=False, sharey="row"), strict=True):
        for colour, (label, result) in enumerate(agents.items()):
            runs = result["tasks"].get(name, {}).get("runs", ())
            curves = [np.array(run["curve"]) for run in runs if run.get("curve")]
            for axes, column in zip(row, (STEPS, SECONDS), strict=True) if curves else ():
                start, stop = max(own[0, column] for own in curves), max(own[-1, column] for own in curves)
                places = np.linspace(start, stop, 60)
                values = np.array([np.interp(places, own[:, column], own[:, VALUE]) for own in curves])
                axes.plot(places, values.mean(0), color=f"C{colour}", label=label.replace("$", r"\$"))
                axes.fill_between(places, values.min(0), values.max(0), color=f"C{colour}", alpha=0.15, lw=0)
        if objective == "regret":
            row[0].set_yscale("symlog", linthresh=1, linscale=0.5)
            row[0].set_ylim(0, max(1, row[0].get_ylim()[1]))
            row[0].yaxis.set_major_formatter("{x:g}")
        row[0].set(xlabel="steps", ylabel=f"validation {objective}")
        row[0].set_title(name, parse_math=False, loc="left", fontsize="medium")
        row[1].set(xlabel="seconds of training")
        if row[1].lines:
            row[1].legend(fontsize="small")
    with saving(path) as buffer:
        figure.savefig(buffer, format="png", dpi=100)

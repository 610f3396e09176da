"""Writes the tables of docs/benchmark.md from the result files in results/. It trains nothing.

python -m benchmarks.leaderboard
"""

import json
import re
from pathlib import Path
from typing import Any

from rllib_parse.envs.chart.tracks import TRACKS
from rllib_parse.evaluation.result_files import Result, pooled_figures
from rllib_parse.utils import tables

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/benchmark.md"


def listed_results(track: str) -> list[Result]:
    """Those that imitated the oracle come first."""
    results = [json.loads(path.read_bytes()) for path in sorted((ROOT / "results").glob("*.json"))]
    listed = [
        one for one in results if one["track"] and one["track"]["name"] == track and one["track"]["listed"]
    ]
    return sorted(listed, key=lambda result: (not result["taught"], result["label"]))


def single_runs(track: str) -> list[Result]:
    """Those of a budget too large for us to repeat. They are shown, though too few seeds are not listed."""
    results = [json.loads(path.read_bytes()) for path in sorted(ROOT.glob("results/one-run/*.json"))]
    return [one | {"label": f"{one['label']}, one run"} for one in results if one["track"]["name"] == track]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"


def _cell(figures: dict[str, Any], objective: str, is_agent: bool) -> str:
    shown = _number if objective == "regret" else "{:.3f}".format
    mean, low, high = (shown(figures[name]) for name in (objective, "low", "high"))
    if not is_agent:
        return mean
    median = f"; {_number(figures['regret_median'])}" if objective == "regret" else ""
    unfinished = f"; {figures['unfinished']:,} of {figures['episodes']:,} unfinished" * bool(
        figures["unfinished"]
    )
    return f"{mean} ({low} to {high}){median}{unfinished}"


def _heading(task: str) -> str:
    return "EVALB F1" if "heights" in task else task.rpartition(", ")[2].capitalize()


def _reading(result: Result) -> str | None:
    return next((task["options"] or {}).get("reading") for task in result["tasks"].values())


def _agent_row(result: Result, figures: dict[str, Any]) -> dict[str, str]:
    options = [task["options"] or {} for task in result["tasks"].values()]
    helps = {
        "oracle": result["taught"],
        "cues": result["cues"],
        "invented": any(one.get("invented") for one in options),
    }
    budgets = sorted({round(task["training"]["steps"], -3) for task in figures["by_task"].values()})
    return {
        "Agent": result["label"],
        "Trained with": ", ".join(name for name, has in helps.items() if has),
        "Steps": " or ".join(f"{steps:,.0f}" for steps in budgets),
    }


def table(results: list[Result]) -> str:
    """A row for each agent and baseline, and a column for each task."""
    agents, baselines = [], {}
    for result in results:
        figures = pooled_figures(result)
        agents.append(_agent_row(result, figures))
        for name, task in sorted(figures["by_task"].items()):
            agents[-1][_heading(name)] = _cell(task, figures["objective"], is_agent=True)
            for label, own in task["baselines"].items():
                row = baselines.setdefault(label, {"Agent": label})
                row[_heading(name)] = _cell(own, figures["objective"], is_agent=False)
    if figures["objective"] in ("regret", "efficiency"):  # It is perfect by definition.
        del baselines["oracle"]
    return tables.markdown([*agents, *baselines.values()])


def page() -> str:
    """The page as it stands, with each track's table made anew."""
    text = PAGE.read_text(encoding="utf-8")
    for track in TRACKS:
        results = listed_results(track) + single_runs(track)
        body = f"\n{table(results)}\n"
        if readings := TRACKS[track].choices.get("reading"):
            by_reading = {own: [one for one in results if _reading(one) == own] for own in readings}
            body = (
                "".join(
                    f"\nWith `--reading {own}`:\n\n{table(rows)}" for own, rows in by_reading.items() if rows
                )
                + "\n"
            )
        text = re.sub(
            rf"(?s)(?<=<!-- {track} -->\n).*?(?=<!-- end -->)", lambda _, body=body: body, text, count=1
        )
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""Writes the tables and plots of docs/leaderboard.md from the result files in results/. It trains nothing.

python -m benchmarks.leaderboard
"""

import re
from pathlib import Path
from typing import Any

from rllib_parse.evaluation.result_files import Result, pooled_figures, read_result
from rllib_parse.experiments.curves import draw_curves
from rllib_parse.families.chart.tracks import TRACKS
from rllib_parse.utils import tables

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/leaderboard.md"
ANSWERS = {True: "yes", False: "no", None: "unknown"}
HEIGHT_5 = "open, height 5"
HIERARCHY_FILES = {  # For the plot in docs/paper.md.
    "flat": "sparse-best.json",
    "hierarchy": "sparse-hierarchy.json",
    "flat, no cues": "without-cues/sparse-best.json",
    "hierarchy, no cues": "without-cues/sparse-hierarchy.json",
}


def listed_results(track: str) -> list[Result]:
    """Those that the oracle taught come first."""
    results = map(read_result, sorted((ROOT / "results").glob("*.json")))
    listed = [
        one for one in results if one["track"] and one["track"]["name"] == track and one["track"]["listed"]
    ]
    return sorted(listed, key=lambda result: (not result["taught"], result["label"]))


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"


def _measures(figures: dict[str, Any], objective: str) -> dict[str, str]:
    shown = _number if objective == "regret" else "{:.3f}".format
    headline = "{} ({} to {})".format(*(shown(figures[name]) for name in (objective, "low", "high")))
    if objective != "regret":
        found = {"EVALB F1": headline, "Steps a word": f"{figures['steps_per_word']:.1f}"}
    else:
        found = {"Regret": headline, "Median": _number(figures["regret_median"])}
        found |= {"95th": _number(figures["regret_p95"]), "EVALB F1": f"{figures['evalb_f1']:.3f}"}
    return found | {"Unfinished": f"{figures['unfinished']:,} of {figures['episodes']:,}"}


def _invents(result: Result) -> bool:
    return any((task["options"] or {}).get("invented") for task in result["tasks"].values())


def table(results: list[Result]) -> str:
    pooled, rows = [pooled_figures(one) | {"invents": _invents(one)} for one in results], []
    for name in sorted({name for one in pooled for name in one["by_task"]}):
        agents = [(one, one["by_task"][name]) for one in pooled if name in one["by_task"]]
        objective, first = agents[0][0]["objective"], len(rows)
        for about, task in agents:
            cost = {unit.title(): f"{task['training'][unit]:,.0f}" for unit in ("steps", "seconds")}
            helps = {"Taught": ANSWERS[about["taught"]], "Cues": ANSWERS[about["cues"]]}
            if any(one["invents"] for one in pooled):
                helps["Invents"] = ANSWERS[about["invents"]]
            rows.append({"Task": "", "Agent": about["label"], **_measures(task, objective), **helps, **cost})
        baselines = agents[0][1]["baselines"].items()
        rows += [{"Agent": label, **_measures(own, objective)} for label, own in baselines]
        rows[first]["Task"] = name.replace(", heights 3-200", "")
    return tables.markdown(rows)


def page() -> str:
    """The page as it stands, with each track's table made anew."""
    text = PAGE.read_text(encoding="utf-8")
    for track in TRACKS:
        results = listed_results(track)
        body = f"\n{table(results)}\n" if results else "\nNo result is listed yet.\n\n"
        text = re.sub(
            rf"(?s)(?<=<!-- {track} -->\n).*?(?=<!-- end -->)", lambda _, body=body: body, text, count=1
        )
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    for name, track in TRACKS.items():
        agents: dict[str, Result] = {}
        for one in listed_results(name):  # An agent may have a file for each height.
            if any(run.get("curve") for task in one["tasks"].values() for run in task["runs"]):
                agents.setdefault(one["label"], {"tasks": {}})["tasks"] |= one["tasks"]
        if agents and not track.tests:  # Otherwise its curves are of one task, and its results of others.
            draw_curves(agents, track.headline, ROOT / f"docs/images/{name}-curves.png")
    at_five = {
        label: {"tasks": {HEIGHT_5: read_result(ROOT / "results" / file)["tasks"][HEIGHT_5]}}
        for label, file in HIERARCHY_FILES.items()
    }
    draw_curves(at_five, "regret", ROOT / "docs/images/hierarchy-curves.png")

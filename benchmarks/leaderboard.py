"""Writes the tables of docs/benchmark.md from the result files in results/. It trains nothing.

python -m benchmarks.leaderboard
"""

from collections.abc import Mapping
from pathlib import Path

from rllib_parse.core.divisions import DIVISIONS
from rllib_parse.envs.chart.family import CHART
from rllib_parse.envs.chart.tracks import TRACKS
from rllib_parse.evaluation.result_files import Result, pooled_figures, read_result
from rllib_parse.utils import tables
from rllib_parse.utils.types import Results

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/benchmark.md"


def _results_on(track: str, folder: Path) -> list[Result]:
    """Returns the result files in a folder that are on this track, in the order of their names."""
    results = [read_result(path) for path in sorted(folder.glob("*.json"))]
    return [result for result in results if result["track"] and result["track"]["name"] == track]


def listed_results(track: str) -> list[Result]:
    """Returns the results that keep to a track's rules. They are in the order of their divisions."""
    listed = [result for result in _results_on(track, ROOT / "results") if result["track"]["listed"]]
    return sorted(listed, key=lambda result: (DIVISIONS.index(result["division"]), result["label"]))


def single_runs(track: str) -> list[Result]:
    """Returns the results whose budget was too large to repeat, each with "one run" added to its label.

    They have too few seeds for the track's rules, and are shown after the results that keep to those.
    """
    results = _results_on(track, ROOT / "results/one-run")
    return [result | {"label": f"{result['label']}, one run"} for result in results]


def _format_regret(regret: float) -> str:
    return f"{regret:,.0f}" if abs(regret) >= 100 else f"{regret:.2f}"


def _format_score(score: float, objective: str) -> str:
    return _format_regret(score) if objective == "regret" else f"{score:.3f}"


def _agent_cell(figures: Results, objective: str) -> str:
    """Returns an agent's mean on a task with its interval, any median regret, and any unfinished episodes."""
    mean, low, high = (_format_score(figures[name], objective) for name in (objective, "low", "high"))
    parts = [f"{mean} ({low} to {high})"]
    if objective == "regret":
        parts.append(_format_regret(figures["regret_median"]))
    if figures["unfinished"]:
        parts.append(f"{figures['unfinished']:,} of {figures['episodes']:,} unfinished")
    return "; ".join(parts)


def _column_heading(task_name: str) -> str:
    """Returns the last part of a task's name, such as "Height 5".

    Only the `treebank` track has a task of several heights, and its column is named for the measure.
    """
    return "EVALB F1" if "heights" in task_name else task_name.rpartition(", ")[2].capitalize()


def _reading_mode(result: Result) -> str | None:
    """Returns the `--reading` that an agent was trained with."""
    first_task = next(iter(result["tasks"].values()))
    return (first_task["options"] or {}).get("reading")


def _training_cells(result: Result, figures: Results) -> dict[str, str]:
    """Returns the first cells of an agent's row: its name, division, any help in training, and budget."""
    task_options = [task["options"] or {} for task in result["tasks"].values()]
    aids = {
        "oracle": result["taught"],
        "invented": any(options.get("invented") for options in task_options),
    }
    budgets = sorted({round(task["training"]["steps"], -3) for task in figures["by_task"].values()})
    return {
        "Agent": result["label"],
        "Division": result["division"],
        "Trained with": ", ".join(name for name, is_used in aids.items() if is_used),
        "Steps": " or ".join(f"{steps:,.0f}" for steps in budgets),
    }


def table(results: list[Result]) -> str:
    """Returns a Markdown table with a row for each agent and baseline, and a column for each task."""
    agent_rows = []
    baseline_rows: dict[str, dict[str, str]] = {}
    for result in results:
        figures = pooled_figures(result)
        objective = figures["objective"]
        agent_row = _training_cells(result, figures)
        for task_name, task_figures in sorted(figures["by_task"].items()):
            column = _column_heading(task_name)
            agent_row[column] = _agent_cell(task_figures, objective)
            for label, baseline_figures in task_figures["baselines"].items():
                baseline_row = baseline_rows.setdefault(
                    label, {"Agent": label, "Division": CHART.baseline_divisions.get(label)}
                )
                baseline_row[column] = _format_score(baseline_figures[objective], objective)
        agent_rows.append(agent_row)
    if objective in ("regret", "efficiency"):  # On these, the oracle is perfect by definition.
        del baseline_rows["oracle"]
    # An agent may lack some tasks, so the columns are put in order here.
    task_columns = sorted(baseline_rows["random"].keys() - {"Agent", "Division"})
    empty_row = dict.fromkeys([*_training_cells(result, figures), *task_columns])
    return tables.markdown([empty_row | row for row in (*agent_rows, *baseline_rows.values())])


def track_tables(track: str) -> str:
    """Returns a track's table, or a table for each `--reading` if the track allows several."""
    results = listed_results(track) + single_runs(track)
    reading_modes = TRACKS[track].choices.get("reading")
    if not reading_modes:
        return f"\n{table(results)}\n"
    text = ""
    for mode in reading_modes:
        if mode_results := [result for result in results if _reading_mode(result) == mode]:
            text += f"\nWith `--reading {mode}`:\n\n{table(mode_results)}"
    return text + "\n"


def with_tables(path: Path, tables_by_name: Mapping[str, str]) -> str:
    """Returns a page's text with new tables, each between the comments `<!-- NAME -->` and `<!-- end -->`."""
    text = path.read_text(encoding="utf-8")
    for name, new_tables in tables_by_name.items():
        start = text.index(f"<!-- {name} -->\n") + len(f"<!-- {name} -->\n")
        text = text[:start] + new_tables + text[text.index("<!-- end -->", start) :]
    return text


def page() -> str:
    """Returns the text of the benchmark's page, with each track's tables as the result files give them."""
    return with_tables(PAGE, {track: track_tables(track) for track in TRACKS})


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""Writes the tables of docs/benchmark.md from the result files in results/. It trains nothing.

python -m benchmarks.leaderboard
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from rllib_parse.core.divisions import DIVISIONS, SEARCH
from rllib_parse.envs.chart.family import CHART
from rllib_parse.envs.chart.tracks import TRACKS
from rllib_parse.evaluation.intervals import Resampler
from rllib_parse.evaluation.result_files import Result, columns_by_run, pooled_figures, read_result
from rllib_parse.utils import tables
from rllib_parse.utils.types import Results

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/benchmark.md"
STEP_TIMES = ROOT / "results/references/step-times.json"
STANDARD_READER = ROOT / "results/references/treebank-standard-reader.json"
TIME_COLUMN = "µs a step"


def _results_on(track: str, folder: Path) -> list[Result]:
    """Returns the result files in a folder that are on this track, in the order of their names."""
    results = [read_result(path) for path in sorted(folder.glob("*.json"))]
    return [result for result in results if result["track"] and result["track"]["name"] == track]


def listed_results(track: str) -> list[Result]:
    """Returns the results that keep to a track's rules. They are in the order of their divisions."""
    listed = [result for result in _results_on(track, ROOT / "results") if result["track"]["listed"]]
    return sorted(listed, key=lambda result: (DIVISIONS.index(result["division"]), result["label"]))


def few_run_results(track: str) -> list[Result]:
    """Returns the results whose budget was too large for all the seeds. Each label says how many it has."""
    results = _results_on(track, ROOT / "results/few-runs")
    for result in results:
        run_count = min(len(task["runs"]) for task in result["tasks"].values())
        result["label"] += f", {run_count} runs" if run_count > 1 else ", one run"
    return results


def results_by_table() -> dict[str, list[Result]]:
    """Returns the rows of each table. Its name is its track's, and any choice of `--reading`."""
    tables_by_name = defaultdict(list)
    for name, track in TRACKS.items():
        for result in listed_results(name) + few_run_results(name):
            has_modes = "reading" in track.choices
            tables_by_name[f"{name} {_reading_mode(result)}" if has_modes else name].append(result)
    return tables_by_name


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


def _standard_reader_row() -> dict[str, str]:
    """Returns the row of the `treebank` track's searching reference."""
    figures = json.loads(STANDARD_READER.read_bytes())
    return {
        "Agent": "standard reader",
        "Division": SEARCH,
        "Trained with": "the trees, GPT-2",
        TIME_COLUMN: _format_time(figures["step_microseconds"]),
        "EVALB F1": _agent_cell(figures, "evalb_f1"),
    }


def _format_time(microseconds: float | None) -> str:
    """Returns a time to two significant figures, or nothing if it was not measured."""
    return f"{float(f'{microseconds:.2g}'):,g}" if microseconds else ""


def table(name: str, results: list[Result]) -> str:
    """Returns a Markdown table with a row for each agent and baseline, and a column for each task."""
    step_times = json.loads(STEP_TIMES.read_bytes())[name]
    agent_rows = []
    baseline_rows: dict[str, dict[str, str]] = {}
    for result in results:
        figures = pooled_figures(result)
        objective = figures["objective"]
        agent_row = _training_cells(result, figures)
        agent_row[TIME_COLUMN] = _format_time(
            result.get("step_microseconds") or step_times.get(result["label"])
        )
        for task_name, task_figures in sorted(figures["by_task"].items()):
            column = _column_heading(task_name)
            agent_row[column] = _agent_cell(task_figures, objective)
            for label, baseline_figures in task_figures["baselines"].items():
                baseline_row = baseline_rows.setdefault(label, {"Agent": label})
                baseline_row["Division"] = CHART.baseline_divisions.get(label)
                baseline_row[TIME_COLUMN] = _format_time(step_times.get(label))
                baseline_row[column] = _format_score(baseline_figures[objective], objective)
        agent_rows.append(agent_row)
    if objective in ("regret", "efficiency"):  # On these, the oracle is perfect by definition.
        del baseline_rows["oracle"]
    if name == "treebank":
        agent_rows.append(_standard_reader_row())
    # An agent may lack some tasks, so the columns are put in order here.
    task_columns = sorted(baseline_rows["random"].keys() - {"Agent", "Division", TIME_COLUMN})
    empty_row = dict.fromkeys([*_training_cells(result, figures), TIME_COLUMN, *task_columns])
    return tables.markdown([empty_row | row for row in (*agent_rows, *baseline_rows.values())])


def track_tables() -> dict[str, str]:
    """Returns each track's table, or its table for each `--reading`, by the track's name."""
    text_by_track = dict.fromkeys(TRACKS, "")
    for name, results in sorted(results_by_table().items()):
        track, _, mode = name.partition(" ")
        heading = f"With `--reading {mode}`:\n\n" if mode else ""
        text_by_track[track] += f"\n{heading}{table(name, results)}"
    return {track: f"{text}\n" for track, text in text_by_track.items()}


def _generating_row(result: Result) -> dict[str, str]:
    """Returns the row of an agent that generates its actions, with the regret of its listed twin."""
    [(task_name, task)] = result["tasks"].items()
    figures = pooled_figures(result)
    selecting = pooled_figures(read_result(ROOT / f"results/paper-{result['label']}.json"))
    runs = columns_by_run(task)
    resampler = Resampler([sentence for run in runs for sentence in run.sentences], CHART.metrics)
    return {
        "Agent": result["label"],
        "Efficiency": "{:.3f} ({:.3f} to {:.3f})".format(*resampler.resampled(runs, "efficiency").estimate()),
        "Unlicensed actions": f"{figures['unlicensed']:.2%}",
        "Regret": _agent_cell(figures, "regret"),
        "Regret with candidates": _agent_cell(selecting["by_task"][task_name], "regret"),
    }


def generated_actions_table() -> str:
    """Returns a table with a row for each agent that generates its actions."""
    results = _results_on("paper", ROOT / "results/generated-actions")
    return f"\n{tables.markdown([_generating_row(result) for result in results])}\n"


def with_tables(path: Path, tables_by_name: Mapping[str, str]) -> str:
    """Returns a page's text with new tables, each between the comments `<!-- NAME -->` and `<!-- end -->`."""
    text = path.read_text(encoding="utf-8")
    for name, new_tables in tables_by_name.items():
        start = text.index(f"<!-- {name} -->\n") + len(f"<!-- {name} -->\n")
        text = text[:start] + new_tables + text[text.index("<!-- end -->", start) :]
    return text


def page() -> str:
    """Returns the text of the benchmark's page, with each track's tables as the result files give them."""
    return with_tables(PAGE, track_tables() | {"generated-actions": generated_actions_table()})


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

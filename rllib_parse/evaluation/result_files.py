"""Builds, reads and summarises result files: an agent's runs, sentence by sentence, and how to repeat them.

A result file is JSON. Under `tasks`, each task has:

- `options`: those that its first run was trained with, if they are known.
- `tests`: each distinct set of test sentences, with their lengths and the baselines' columns.
- `runs`: each run's seed and cost, the index of its `test`, and the `agent`'s columns.
"""

import csv
import json
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

from rllib_parse import migrations
from rllib_parse.core.divisions import NO_DIVISION, RAW, division_of_network
from rllib_parse.core.family import Family
from rllib_parse.core.metrics import Metrics, summarise
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import (
    FORMAT_VERSION,
    METRICS,
    RESULTS,
    SENTENCES,
    check_version,
    stored_options,
)
from rllib_parse.evaluation.intervals import Resampler, RunColumns
from rllib_parse.evaluation.records import Evaluation, rows_of
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, reading, write_text
from rllib_parse.utils.types import Json, Results, Settings
from rllib_parse.utils.version import VERSION

Result = Json  # The contents of a result file.
# One run: its `figures` and `records`, as an `Evaluation` has them, its `training`, and any known `options`.
Run = Json
ORACLE_ALGORITHMS = ("dagger", "lols")
REWARD_ALGORITHMS = ("dqn", "ppo", "a2c", "tabular", "hindsight", "probing", "restarts", "rllib")
BUDGET_TOLERANCE = 1.05  # A run finishes its last iteration, and so ends a little past its budget.


def write_result(
    path: StrPath,
    label: str,
    evaluations: Sequence[Evaluation],
    training: Sequence[Mapping[str, float]],
    *,
    taught: bool,
    cues: bool,
) -> Result:
    """Writes a result file for an agent from another library, which `compare` and the leaderboard can read.

    Args:
        path: The JSON file to write.
        label: The agent's name.
        evaluations: What `evaluate` returned for each run. They carry the `division` that was declared.
        training: For each run, in the same order, its `seed`, and the `steps` and `seconds` of its training.
        taught: Whether training asked the oracle, and did not learn from rewards alone.
        cues: Whether the model was given hand-made features (cues) besides the observation.

    Returns:
        The file's contents. If every evaluation was on one track, `track` has the verdict on them together.

    Raises:
        InputError: If the file cannot be written, or the evaluations' divisions differ or contradict `cues`.
        ValueError: If `evaluations` and `training` differ in length.
    """
    divisions = {evaluation["division"] for evaluation in evaluations}
    if len(divisions) > 1 or (cues and RAW in divisions):
        raise InputError("the evaluations must all declare one division, which with cues cannot be raw")
    runs = [
        {"figures": evaluation, "records": evaluation.records, "training": dict(run_training)}
        for evaluation, run_training in zip(evaluations, training, strict=True)
    ]
    result = build_result(label, runs) | {"taught": taught, "cues": cues}
    if step_times := [
        evaluation.step_microseconds for evaluation in evaluations if evaluation.step_microseconds
    ]:
        result["step_microseconds"] = round(fmean(step_times), 1)
    save_result(Path(path), result)
    return result


def read_finished_run(folder: Path) -> Run:
    """Reads a finished run from its folder. If it has no per-sentence records, its test is played again."""
    options = stored_options(folder)
    with reading(folder / RESULTS) as data:
        figures = json.loads(data)
        training = {name: figures["training"][name] for name in ("steps", "seconds")}
    if (folder / SENTENCES).exists():
        with reading(folder / SENTENCES) as data:
            records = json.loads(data)
    else:
        from rllib_parse.evaluation.agents import evaluate_policy
        from rllib_parse.nn.policy import load_policy

        records = evaluate_policy(load_policy(folder), figures["split"]).records
    objective = family_named(options.get("env")).metrics_on(options.get("track")).objective
    curve = _read_curve(folder / METRICS, f"validation_{objective}")
    training |= {"seed": options["seed"], "fold": options.get("fold"), "curve": curve}
    return {"figures": figures, "records": records, "training": training, "options": options}


def _read_curve(path: Path, column: str) -> list[list[float]]:
    """Returns the steps, the seconds and the value of `column` for each row of a run's log that has one."""
    with reading(path) as data:
        return [
            [int(row["steps"]), round(float(row["seconds"]), 4), round(float(row[column]), 4)]
            for row in csv.DictReader(data.decode().splitlines())
            if row.get(column)
        ]


def build_result(label: str, runs: Sequence[Run]) -> Result:
    """Returns the contents of a result file for these runs of one agent."""
    figures = runs[0]["figures"]
    options = runs[0].get("options", {})
    family = family_named(figures.get("env"))
    has_cues = _used_cues(family, figures, options)
    tasks: dict[str, Json] = {}
    for run in runs:
        for record in run["records"]:
            task = tasks.setdefault(record["name"], {"options": run.get("options"), "tests": [], "runs": []})
            test = {name: record[name] for name in ("sentences", "words", "baselines")}
            if test not in task["tests"]:
                task["tests"].append(test)
            test_index = task["tests"].index(test)
            task["runs"].append(run["training"] | {"test": test_index, "agent": record["agent"]})
    return {
        "format_version": FORMAT_VERSION,
        "label": label,
        **{name: figures.get(name) for name in ("env", "agent", "split")},
        "track": _verdict(runs, tasks),
        "taught": _was_taught(options),
        "cues": has_cues,
        "division": figures.get("division") or division_of_network(has_cues),
        "versions": {
            "rllib-parse": VERSION,
            "python": platform.python_version(),
            **{name: version(name) for name in ("ray", "torch", "numba", "numpy")},
        },
        "tasks": tasks,
    }


def _was_taught(options: Settings) -> bool | None:
    """Returns whether training asked the oracle, or None for a user's algorithm that could have."""
    if options.get("algo") in ORACLE_ALGORITHMS:
        return True
    if options.get("algo") in REWARD_ALGORITHMS or not options.get("oracle", True):
        return False
    return None


def _used_cues(family: Family, figures: Results, options: Settings) -> bool | None:
    """Returns whether the model was given cues, or None if neither its results nor its options say."""
    if "cues" in figures:
        return figures["cues"]
    if not options:
        return None
    if ":" in options["encoder"]:  # A user's class, which need not be importable here.
        return migrations.outside_encoder_had_cues(options)
    from rllib_parse.nn.building import model_options_class

    options_class = model_options_class(family, options["encoder"])
    model_settings = {name: options[name] for name in options.keys() & options_class.model_fields.keys()}
    return options_class.checked(model_settings).uses_cues


def _verdict(runs: Sequence[Run], tasks: Mapping[str, Json]) -> Json | None:
    """Returns the track's verdict on the runs together, or None if they are not all on one track."""
    verdicts = [run["figures"].get("track") for run in runs]
    if not all(verdicts) or len({verdict["name"] for verdict in verdicts}) > 1:
        return None
    track = family_named(runs[0]["figures"].get("env")).tracks[verdicts[0]["name"]]
    departures = [departure for verdict in verdicts for departure in verdict["departures"]]
    for task in tasks.values():
        if len({run["seed"] for run in task["runs"]}) < track.runs:
            departures.append(f"it has fewer than {track.runs} seeds")
        if len(task["tests"]) < len(track.choices.get("fold", ())):
            departures.append("it does not test every fold")
    steps = [run["training"]["steps"] for run in runs]
    keeps_to_a_budget = any(
        budget <= min(steps) and max(steps) <= BUDGET_TOLERANCE * budget for budget in track.budgets.values()
    )
    if not keeps_to_a_budget and track.budget_departure not in departures:
        departures.append("its runs do not all keep to one of the track's budgets")
    return track.verdict(list(dict.fromkeys(departures)))


def save_result(path: Path, result: Result) -> None:
    """Writes a result file atomically, with one line for each field and for each task."""
    field_lines = [
        f"{json.dumps(name)}: {json.dumps(value)}" for name, value in result.items() if name != "tasks"
    ]
    task_lines = [
        f"{json.dumps(name)}: {json.dumps(task, separators=(',', ':'))}"
        for name, task in result["tasks"].items()
    ]
    field_lines.append('"tasks": {\n' + ",\n".join(task_lines))
    write_text(path, "{\n" + ",\n".join(field_lines) + "\n}}\n")


def read_result(path: Path) -> Result:
    """Reads a result file of any release. Raises `InputError` if it is not one, or is damaged."""
    with reading(path) as data:
        result = json.loads(data)
        if "tasks" not in result:
            raise InputError("this is not a result file of `rllib-parse benchmark`")
        check_version(result["format_version"])
        for task in result["tasks"].values():
            for sentences, columns in columns_by_run(task):
                if any(len(column) != len(sentences) for column in columns.values()):
                    raise ValueError("a run's figures do not match its sentences")
        result = migrations.result_file(result)
        return result if "division" in result else _with_division(result)


def _with_division(result: Result) -> Result:
    """Returns a result from before there were divisions, with the division that its cues imply.

    Another library's agent, which has no options, may have searched. So it gets none, and is not listed.
    """
    has_options = any(task["options"] for task in result["tasks"].values())
    division = division_of_network(result.get("cues")) if has_options else None
    verdict = result["track"]
    if verdict and not division:
        verdict = verdict | {"listed": False, "departures": [*verdict["departures"], NO_DIVISION]}
    return result | {"division": division, "track": verdict}


def metrics_of(result: Result) -> Metrics:
    """Returns the metrics of a result's family, with its track's objective if it has a track."""
    verdict = result["track"]
    return family_named(result["env"]).metrics_on(verdict["name"] if verdict else None)


def columns_by_run(task: Json, baseline: str | None = None) -> list[RunColumns]:
    """Returns the agent's results in each run of a task, or a baseline's on the same sentences."""
    played = []
    for run in task["runs"]:
        test = task["tests"][run["test"]]
        played.append(
            RunColumns(test["sentences"], test["baselines"][baseline] if baseline else run["agent"])
        )
    return played


def mean_of(runs: Sequence[Json], name: str) -> float | None:
    """Returns the mean of one figure of training, or None if a run has not recorded it."""
    values = [run[name] for run in runs]
    return None if None in values else fmean(values)


def task_figures(task: Json, metrics: Metrics) -> Results:
    """Returns the summary of a task's runs together, and of each baseline.

    Each summary has the objective's 95% interval as `low` and `high`.
    """
    tests, runs = task["tests"], task["runs"]
    resampler = Resampler([sentence for test in tests for sentence in test["sentences"]], metrics)

    def pooled_summary(played: list[RunColumns], word_count: int) -> Results:
        summary = summarise([row for run in played for row in rows_of(run.columns)], metrics)
        _, low, high = resampler.resampled(played, metrics.objective).estimate()
        if metrics.objective == "regret":
            low = max(low, 0.0)
        steps_per_word = summary["steps"] * summary["episodes"] / word_count
        return {**summary, "low": low, "high": high, "steps_per_word": steps_per_word}

    # The agent played a test once in each run that had it, and a baseline played each test just once.
    agent_words = sum(sum(tests[run["test"]]["words"]) for run in runs)
    baseline_words = sum(sum(test["words"]) for test in tests)
    baselines = {}
    for name in tests[0]["baselines"]:
        played = [RunColumns(test["sentences"], test["baselines"][name]) for test in tests]
        baselines[name] = pooled_summary(played, baseline_words)
    return {
        **pooled_summary(columns_by_run(task), agent_words),
        "sentences": len(resampler.sentence_index),
        "runs": len(runs),
        "training": {name: mean_of(runs, name) for name in ("steps", "seconds")},
        "baselines": baselines,
    }


def pooled_figures(result: Result) -> Results:
    """Returns a result's fields, with each task's `task_figures` under `by_task`.

    If there is only one task, its name and figures are also at the top level.
    """
    metrics = metrics_of(result)
    by_task = {name: task_figures(task, metrics) for name, task in result["tasks"].items()}
    figures = {name: value for name, value in result.items() if name != "tasks"}
    if len(by_task) == 1:
        [(name, only_task)] = by_task.items()
        figures |= {"name": name, **only_task}
    return figures | {"objective": metrics.objective, "by_task": by_task}

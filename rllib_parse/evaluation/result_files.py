"""A result file: an agent's runs, sentence by sentence, with all that is needed to repeat them.

Under `tasks`, each has its `tests` (the sentences of a split, and the baselines on them) and its `runs`
(which of those it was tested on, and how it did).
"""

import csv
import json
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

from rllib_parse import migrations
from rllib_parse.core.family import Family
from rllib_parse.core.metrics import Metrics
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import (
    FORMAT_VERSION,
    METRICS,
    RESULTS,
    SENTENCES,
    check_version,
    stored_options,
)
from rllib_parse.core.summary import summarise
from rllib_parse.evaluation.intervals import Played, Resampler
from rllib_parse.evaluation.records import Evaluation, rows_of
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, reading, write_text
from rllib_parse.utils.version import VERSION

Result = dict[str, Any]
Run = dict[str, Any]  # Its `figures` and `records`, as an `Evaluation` has them, and its `training`.
TEACHERS = {"dagger": True, "lols": True} | dict.fromkeys(
    ("dqn", "ppo", "a2c", "tabular", "hindsight", "restarts", "rllib"), False
)


def write_result(
    path: StrPath,
    label: str,
    evaluations: Sequence[Evaluation],
    training: Sequence[Mapping[str, float]],
    *,
    taught: bool,
    cues: bool,
) -> Result:
    """For an agent from another library. Each of `training` has a run's `seed`, `steps` and `seconds`."""
    runs = [
        {"figures": one, "records": one.records, "training": dict(own)}
        for one, own in zip(evaluations, training, strict=True)
    ]
    result = result_of(label, runs) | {"taught": taught, "cues": cues}
    save_result(Path(path), result)
    return result


def stored_run(folder: Path) -> Run:
    """A finished run. One that has not kept its sentences is played again."""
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
    column = "validation_" + family_named(options.get("env")).metrics_on(options.get("track")).objective
    with reading(folder / METRICS) as data:
        rows = [row for row in csv.DictReader(data.decode().splitlines()) if row.get(column)]
        curve = [
            [int(row["steps"]), *(round(float(row[name]), 4) for name in ("seconds", column))] for row in rows
        ]
    training |= {"seed": options["seed"], "fold": options.get("fold"), "curve": curve}
    return {"figures": figures, "records": records, "training": training, "options": options}


def result_of(label: str, runs: Sequence[Run]) -> Result:
    figures, options = runs[0]["figures"], runs[0].get("options", {})
    family, tasks = family_named(figures.get("env")), dict[str, Any]()
    for run in runs:
        for record in run["records"]:
            task = tasks.setdefault(record["name"], {"options": run.get("options"), "tests": [], "runs": []})
            test = {name: record[name] for name in ("sentences", "words", "baselines")}
            task["tests"] += [test] * (test not in task["tests"])
            task["runs"].append(
                run["training"] | {"test": task["tests"].index(test), "agent": record["agent"]}
            )
    return {
        "format_version": FORMAT_VERSION,
        "label": label,
        **{name: figures.get(name) for name in ("env", "agent", "split")},
        "track": _verdict(runs, tasks),
        "taught": TEACHERS.get(options.get("algo"), None if options.get("oracle", True) else False),
        "cues": figures["cues"] if "cues" in figures else _uses_cues(family, options) if options else None,
        "versions": {"rllib-parse": VERSION, "python": platform.python_version()}
        | {name: version(name) for name in ("ray", "torch", "numba", "numpy")},
        "tasks": tasks,
    }


def _uses_cues(family: Family, options: Mapping[str, Any]) -> bool | None:
    """For a run whose results do not say."""
    if ":" in options["encoder"]:  # It need not be importable here.
        return migrations.outside_encoder_had_cues(options)
    from rllib_parse.nn.building import model_options_class

    group = model_options_class(family, options["encoder"])
    return group.checked(
        {name: options[name] for name in options.keys() & group.model_fields.keys()}
    ).uses_cues


def _verdict(runs: Sequence[Run], tasks: Mapping[str, Any]) -> dict[str, Any] | None:
    """The track's verdict on the runs together."""
    verdicts = [run["figures"].get("track") for run in runs]
    if not all(verdicts) or len({one["name"] for one in verdicts}) > 1:
        return None
    track = family_named(runs[0]["figures"].get("env")).tracks[verdicts[0]["name"]]
    departures = [departure for one in verdicts for departure in one["departures"]]
    for task in tasks.values():
        if len({run["seed"] for run in task["runs"]}) < track.runs:
            departures.append(f"it has fewer than {track.runs} seeds")
        if len(task["tests"]) < len(track.choices.get("fold", ())):
            departures.append("it does not test every fold")
    # A run ends with a whole round, a little past its budget.
    spent = [run["training"]["steps"] for run in runs]
    if not any(budget <= min(spent) and max(spent) <= 1.05 * budget for budget in track.budgets.values()):
        departures.append("its runs do not all keep to one of the track's budgets")
    return track.verdict(list(dict.fromkeys(departures)))


def save_result(path: Path, result: Result) -> None:
    """Each field, and each task, has a line of its own."""
    fields = [f"{json.dumps(name)}: {json.dumps(one)}" for name, one in result.items() if name != "tasks"]
    tasks = [
        f"{json.dumps(name)}: {json.dumps(one, separators=(',', ':'))}"
        for name, one in result["tasks"].items()
    ]
    write_text(path, "{\n" + ",\n".join([*fields, '"tasks": {\n' + ",\n".join(tasks)]) + "\n}}\n")


def read_result(path: Path) -> Result:
    with reading(path) as data:
        result = json.loads(data)
        if "tasks" not in result:
            raise InputError("this is not a result file of `rllib-parse benchmark`")
        check_version(result["format_version"])
        for task in result["tasks"].values():
            for sentences, columns in played(task):
                if any(len(column) != len(sentences) for column in columns.values()):
                    raise ValueError("a run's figures do not match its sentences")
        return migrations.result_file(result)


def metrics_of(result: Result) -> Metrics:
    return family_named(result["env"]).metrics_on(result["track"] and result["track"]["name"])


def played(task: Mapping[str, Any], baseline: str | None = None) -> list[Played]:
    """By run, the agent's figures, or a baseline's on the same sentences."""
    tests = [task["tests"][run["test"]] for run in task["runs"]]
    return [
        Played(test["sentences"], test["baselines"][baseline] if baseline else run["agent"])
        for run, test in zip(task["runs"], tests, strict=True)
    ]


def mean_of(runs: Sequence[Mapping[str, Any]], name: str) -> float | None:
    """Returns the mean of one figure of training, or None if a run has not recorded it."""
    values = [run[name] for run in runs]
    return None if None in values else fmean(values)


def task_figures(task: Mapping[str, Any], metrics: Metrics) -> dict[str, Any]:
    """The runs pooled, with the objective's interval as `low` and `high`, and the same for each baseline."""
    resampler = Resampler([name for test in task["tests"] for name in test["sentences"]], metrics)

    def figures(runs: list[Played], words: int) -> dict[str, Any]:
        found = dict(summarise([row for run in runs for row in rows_of(dict(run.columns))], metrics))  # type: ignore[arg-type]
        _, low, high = resampler.resampled(runs, metrics.objective).estimate()
        low = max(low, 0.0) if metrics.objective == "regret" else low
        return found | {
            "low": low,
            "high": high,
            "steps_per_word": found["steps"] * found["episodes"] / words,
        }

    tests, runs = task["tests"], task["runs"]
    return {
        **figures(played(task), sum(sum(tests[run["test"]]["words"]) for run in runs)),
        "sentences": len(resampler.place),
        "runs": len(runs),
        "training": {name: mean_of(runs, name) for name in ("steps", "seconds")},
        "baselines": {
            name: figures(
                [Played(test["sentences"], test["baselines"][name]) for test in tests],
                sum(sum(test["words"]) for test in tests),
            )
            for name in tests[0]["baselines"]
        },
    }


def pooled_figures(result: Result) -> dict[str, Any]:
    """`by_task` has each task's `task_figures`. If there is only one, they also stand at the top."""
    metrics = metrics_of(result)
    by_task = {name: task_figures(task, metrics) for name, task in result["tasks"].items()}
    about = {name: value for name, value in result.items() if name != "tasks"}
    only = {"name": next(iter(by_task)), **next(iter(by_task.values()))} if len(by_task) == 1 else {}
    return about | only | {"objective": metrics.objective, "by_task": by_task}

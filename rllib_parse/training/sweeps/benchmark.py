"""Trains one configuration on several seeds and folds, as Tune trials, and pools them in a result file."""

import shlex
from pathlib import Path
from typing import Any

from rllib_parse.core.errors import InputError, warn
from rllib_parse.core.files import StrPath
from rllib_parse.core.progress import waiting
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import POOLED
from rllib_parse.core.tracks import RUNS
from rllib_parse.training.config.files import read_config
from rllib_parse.training.config.options import overridden, train_options
from rllib_parse.training.runs.folder import is_empty, locked

PLACES = ("address", "cpus")  # They are the whole benchmark's, and no run's.


def benchmark(
    config: StrPath | None = None,
    *,
    out: StrPath,
    runs: int | None = None,
    folds: int | None = None,
    resume: bool = False,
    every_task: bool = True,
    **flags: Any,
) -> dict[str, Any]:
    """Returns the pooled figures, and writes benchmark.json in `out`. The keywords are those of `train`.

    Each run has the next seed and, with `folds` or on a track that has them, the next fold. With
    `every_task`, all of a track's are trained, unless the flags or the file choose one.
    """
    folder = Path(out).expanduser().resolve()
    places = {name: flags.pop(name, None) for name in PLACES}
    plan = _plan(config, runs, folds, every_task, flags)
    if not (resume or is_empty(folder)):
        raise InputError(f"{out} is in use. Continue it with --resume, or give another --out")
    with locked(folder):
        if resume and is_empty(folder):
            warn(f"{out} holds no runs to resume, so all of them start")
        with waiting("Loading torch"):
            from rllib_parse.evaluation import result_files
            from rllib_parse.training.sweeps.batch import train_all

        (folder / POOLED).unlink(missing_ok=True)
        for name, state in train_all(folder, plan, **places).items():
            if state != "finished":
                raise InputError(f"{folder / name} did not finish: {state}. The others are kept for --resume")
        label = Path(config).stem if config else train_options(flags).algo
        result = result_files.result_of(label, [result_files.stored_run(folder / name) for name in plan])
        if folds and any(len(task["tests"]) == 1 < len(task["runs"]) for task in result["tasks"].values()):
            warn("every run was tested on the same sentences: this task has no folds")
        result["command"] = _command(config, {**flags, "runs": runs, "folds": folds})
        result_files.save_result(folder / POOLED, result)
    return result_files.pooled_figures(result) | {"run": str(out), "file": str(Path(out, POOLED))}


def _plan(
    config: StrPath | None, runs: int | None, folds: int | None, every_task: bool, flags: dict[str, Any]
) -> dict[str, Any]:
    """Each run's options, by its folder."""
    if (runs is not None and runs < 1) or (folds and flags.get("fold") is not None):
        raise InputError("give at least one run, and either --folds or one --fold")

    def chosen(**assumed: Any) -> dict[str, Any]:
        """What the file and the flags say, where the file's cases are matched with more `assumed`."""
        return overridden(read_config(config, assumed | flags) if config else {}, flags)

    own, plan = chosen(), {}
    track = family_named(own.get("env")).track_named(own.get("track"))
    tasks = [
        task
        for task in (track.tasks if track and every_task else ())
        if all(getattr(train_options(task | chosen(**task)), name) == one for name, one in task.items())
    ]
    for task in tasks or [{}]:
        settings = task | chosen(**task) | ({"fold": 0, "fold_count": folds} if folds else {})
        first = train_options(settings)
        first.warn_of_departures()
        has_folds = first.fold is not None and (folds or "fold" not in own)
        for number in range(runs or (first.fold_count if has_folds else RUNS)):
            changes = {"seed": first.seed + number} | (
                {"fold": number % first.fold_count} if has_folds else {}
            )
            name = "/".join([*(f"{key}{value}" for key, value in task.items()), f"seed{changes['seed']}"])
            plan[name] = settings | changes
    return plan


def _command(config: StrPath | None, flags: dict[str, Any]) -> str:
    words = ["rllib-parse", "benchmark", *[str(config)] * bool(config)]
    for name, value in flags.items():
        flag = name.replace("_", "-")
        for one in (
            value if isinstance(value, list) and name != "curriculum" else [value] * (value is not None)
        ):
            words += [f"--{'no-' * (not one)}{flag}"] if isinstance(one, bool) else [f"--{flag}", str(one)]
    return shlex.join(words)

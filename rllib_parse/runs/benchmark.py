"""Trains one configuration on several seeds and folds, as Tune trials, and pools them in a result file."""

import shlex
from pathlib import Path
from typing import Any

from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import POOLED
from rllib_parse.core.tracks import RUNS
from rllib_parse.runs.options import RunOptions, as_json, overridden
from rllib_parse.runs.pickles import check_stored_options
from rllib_parse.runs.plans import PLACES, Plan, claimed, stored_plan
from rllib_parse.runs.presets import given_options, read_config
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, read_text
from rllib_parse.utils.progress import waiting


def benchmark(
    config: StrPath | None = None,
    *,
    out: StrPath,
    runs: int | None = None,
    folds: int | None = None,
    resume: bool = False,
    trust_pickle: bool = False,
    every_task: bool = True,
    **flags: Any,
) -> dict[str, Any]:
    """Returns the pooled figures, and writes benchmark.json in `out`. The keywords are those of `train`.

    Each run has the next seed and, with `folds` or on a track that has them, the next fold. With
    `every_task`, all of a track's are trained, unless the flags or the file choose one. With `resume`, it
    follows the plan that the folder has kept.
    """
    places = {name: flags.pop(name, None) for name in PLACES}
    with claimed(out, resume) as folder:
        plan = stored_plan(folder, "benchmark", given_options(config, flags), trust_pickle)
        asked = {"config": config and str(config), "runs": runs, "folds": folds}
        asked = {name: value for name, value in asked.items() if value is not None}
        if config:  # The plan keeps a file's text, since --resume may run elsewhere, or after it has changed.
            asked["config_text"] = (
                read_text(config, flags.get("encoding")) if Path(config).is_file() else None
            )
        plan.arguments = {"every_task": every_task} | plan.arguments | asked
        plan.flags = overridden(plan.flags, flags := as_json(flags))
        with plan.starting(folder):
            with waiting("Loading torch and RLlib"):
                from rllib_parse.evaluation import result_files
                from rllib_parse.runs.batch import pending_runs, train_all

            plan.runs = _followed(plan, flags, bool(asked), folder)
            for settings in () if trust_pickle or config else plan.runs.values():
                check_stored_options(settings, flags, folder)
            pending = pending_runs(folder, plan.runs, trust_pickle)
        plan.save(folder)
        if pending:
            (folder / POOLED).unlink(missing_ok=True)
        for name, state in train_all(
            folder, pending, places["cpus"], places["address"], trust_pickle
        ).items():
            if state != "finished":
                raise InputError(f"{folder / name} did not finish: {state}. The others are kept for --resume")
        stored = [result_files.stored_run(folder / name) for name in plan.runs]
        config, folds = plan.arguments.get("config"), plan.arguments.get("folds")
        result = result_files.result_of(Path(config).stem if config else stored[0]["options"]["algo"], stored)
        if folds and any(len(task["tests"]) == 1 < len(task["runs"]) for task in result["tasks"].values()):
            warn("every run was tested on the same sentences: this task has no folds")
        result["command"] = _command(
            config, {**plan.flags, "runs": plan.arguments.get("runs"), "folds": folds}
        )
        result_files.save_result(folder / POOLED, result)
    return result_files.pooled_figures(result) | {"run": str(out), "file": str(Path(out, POOLED))}


def _followed(plan: Plan, flags: dict[str, Any], has_arguments: bool, folder: Path) -> dict[str, Any]:
    """The plan's runs, and any more that are asked for, which repeat a run of their task if it has one."""
    from rllib_parse.runs.resolving import resumed_settings

    asks_for_more = has_arguments or not plan.runs or flags.keys() - RunOptions.model_fields.keys()
    asked = _planned(plan.flags, **plan.arguments) if asks_for_more else {}
    found = {}
    for name in dict.fromkeys([*plan.runs, *asked]):
        settings = asked.get(name, {key: flags[key] for key in flags.keys() & RunOptions.model_fields.keys()})
        like = next(
            (own for other, own in plan.runs.items() if Path(other).parent == Path(name).parent), None
        )
        if like := plan.runs.get(name) or (
            like and like | {key: settings.get(key) for key in ("seed", "fold")}
        ):
            settings = resumed_settings(like, settings, folder / name)
        found[name] = settings
    return found


def _planned(
    flags: dict[str, Any],
    every_task: bool,
    config: str | None = None,
    runs: int | None = None,
    folds: int | None = None,
    config_text: str | None = None,
) -> dict[str, Any]:
    """Each run's options, by its folder."""
    from rllib_parse.runs.resolving import blaming, train_options

    if (runs is not None and runs < 1) or (folds and flags.get("fold") is not None):
        raise InputError("give at least one run, and either --folds or one --fold")

    def chosen(**assumed: Any) -> dict[str, Any]:
        """What the file and the flags say, where a preset is found with more `assumed`."""
        return overridden(read_config(config, assumed | flags, config_text) if config else {}, flags)

    own, plan = chosen(), {}
    with blaming(config, flags, config_text):
        train_options(own)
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
        for number in range(runs or (first.fold_count if has_folds else track.runs if track else RUNS)):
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

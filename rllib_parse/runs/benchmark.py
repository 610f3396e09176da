"""`benchmark`: trains one configuration on several seeds and folds, and pools them in a result file."""

import shlex
from pathlib import Path
from typing import Any

from rllib_parse.core.options import flag_of
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import BENCHMARK_RESULTS
from rllib_parse.core.tracks import RUNS
from rllib_parse.runs.options import RunOptions, as_json, overridden
from rllib_parse.runs.pickles import check_stored_options
from rllib_parse.runs.plans import Plan, load_plan, locked_plan_folder
from rllib_parse.runs.presets import merged_settings, read_config
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, read_text
from rllib_parse.utils.types import Json, Results, Settings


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
) -> Results:
    """Trains a configuration several times, as Tune trials, and pools the runs in `out`/benchmark.json.

    Each run has the next seed and, with `folds` or on a track that has folds, the next fold.

    Args:
        config: A YAML file, or the name of a preset.
        out: The folder of all the runs.
        runs: The runs on each task. By default, one for each fold, or else the track's number, or else 5.
        folds: The number of folds, for a task whose track has none.
        resume: Whether to follow the plan that `out` has kept, and train only what it lacks.
        trust_pickle: Whether `resume` may open checkpoints that hold more than data, and so can run code.
        every_task: Whether to train on all the track's tasks, unless `flags` or `config` choose one.
        **flags: The options of `train`, which override `config`. `cpus` and `address` apply to all the runs
            together.

    Returns:
        The pooled figures, with the folder as `run` and the result file as `file`.

    Raises:
        InputError: If an option is bad, `out` is in use, or a run fails. The other runs are kept.
    """
    cpus, address = flags.pop("cpus", None), flags.pop("address", None)
    with locked_plan_folder(out, resume) as folder:
        plan = load_plan(folder, "benchmark", merged_settings(config, flags), trust_pickle)
        arguments = _plan_arguments(config, runs, folds, flags.get("encoding"))
        flags = as_json(flags)
        plan.arguments = {"every_task": every_task} | plan.arguments | arguments
        plan.flags = overridden(plan.flags, flags)

        def select_runs() -> dict[str, Settings]:
            selected = _stored_and_new_runs(plan, flags, bool(arguments), folder)
            if not (trust_pickle or config):  # The settings may then come from the plan's copy of a file.
                for settings in selected.values():
                    check_stored_options(settings, flags, folder)
            return selected

        states = plan.train(folder, select_runs, cpus=cpus, address=address, trust_pickle=trust_pickle)
        for name, state in states.items():
            if state != "finished":
                raise InputError(f"{folder / name} did not finish: {state}. The others are kept for --resume")
        figures = _pool_results(plan, folder)
    return figures | {"run": str(out), "file": str(Path(out, BENCHMARK_RESULTS))}


def _plan_arguments(
    config: StrPath | None, runs: int | None, folds: int | None, encoding: str | None
) -> Json:
    """Returns the arguments that were passed, as the plan stores them."""
    passed = {"config": config and str(config), "runs": runs, "folds": folds}
    arguments: Json = {name: value for name, value in passed.items() if value is not None}
    if config:  # The plan keeps a file's text, since --resume may run elsewhere, or after it has changed.
        arguments["config_text"] = read_text(config, encoding) if Path(config).is_file() else None
    return arguments


def _stored_and_new_runs(
    plan: Plan, flags: Settings, has_new_arguments: bool, folder: Path
) -> dict[str, Settings]:
    """Returns the settings of the plan's runs, and of any more that this call asks for, by path.

    A stored run may change only its budget and resources. So may a new run of a task that has stored runs,
    apart from its seed and fold.
    """
    from rllib_parse.runs.resolving import resumed_settings

    changeable = {name: value for name, value in flags.items() if name in RunOptions.model_fields}
    may_add_runs = has_new_arguments or not plan.runs or len(changeable) < len(flags)
    requested = _requested_runs(plan.flags, **plan.arguments) if may_add_runs else {}
    runs = {}
    for name in dict.fromkeys([*plan.runs, *requested]):
        settings = requested.get(name, changeable)
        stored = plan.runs.get(name) or _like_a_stored_run(plan, name, settings)
        runs[name] = resumed_settings(stored, settings, folder / name) if stored else settings
    return runs


def _like_a_stored_run(plan: Plan, name: str, settings: Settings) -> Settings | None:
    """Returns the settings of a stored run of the same task, with the seed and fold of `settings`."""
    for other_name, stored in plan.runs.items():
        if stored and Path(other_name).parent == Path(name).parent:
            return stored | {"seed": settings.get("seed"), "fold": settings.get("fold")}
    return None


def _requested_runs(
    flags: Settings,
    every_task: bool,
    config: str | None = None,
    runs: int | None = None,
    folds: int | None = None,
    config_text: str | None = None,
) -> dict[str, Settings]:
    """Returns the settings of each run that a plan's flags and arguments ask for, by path."""
    from rllib_parse.runs.resolving import locating_errors, train_options

    if (runs is not None and runs < 1) or (folds and flags.get("fold") is not None):
        raise InputError("give at least one run, and either --folds or one --fold")

    def settings_on(task: Settings) -> Settings:
        """Returns a task's settings, overridden by its file or preset, and then by the flags."""
        from_file = read_config(config, task | flags, config_text) if config else {}
        return task | overridden(from_file, flags)

    def is_selected(task: Settings) -> bool:
        """Returns whether the file and the flags leave this task's settings as they are."""
        options = train_options(settings_on(task))
        return all(getattr(options, name) == value for name, value in task.items())

    common = settings_on({})
    with locating_errors(config, flags, config_text):
        train_options(common)
    track = family_named(common.get("env")).track_named(common.get("track"))
    tasks = [dict(task) for task in track.tasks] if track and every_task else []
    usual_runs = track.runs if track else RUNS

    requested = {}
    for task in list(filter(is_selected, tasks)) or [{}]:
        settings = settings_on(task)
        if folds:
            settings |= {"fold": 0, "fold_count": folds}
        options = train_options(settings)
        options.warn_of_departures()
        rotates_folds = options.fold is not None and (folds or "fold" not in common)
        task_path = "".join(f"{name}{value}/" for name, value in task.items())
        for number in range(runs or (options.fold_count if rotates_folds else usual_runs)):
            changes = {"seed": options.seed + number}
            if rotates_folds:
                changes["fold"] = number % options.fold_count
            requested[f"{task_path}seed{changes['seed']}"] = settings | changes
    return requested


def _pool_results(plan: Plan, folder: Path) -> Results:
    """Writes the result file of the plan's finished runs, and returns its pooled figures."""
    from rllib_parse.evaluation import result_files

    stored_runs = [result_files.read_finished_run(folder / name) for name in plan.runs]
    config, folds = plan.arguments.get("config"), plan.arguments.get("folds")
    agent_name = Path(config).stem if config else stored_runs[0]["options"]["algo"]
    result = result_files.build_result(agent_name, stored_runs)
    if folds and any(len(task["tests"]) == 1 and len(task["runs"]) > 1 for task in result["tasks"].values()):
        warn("every run was tested on the same sentences: this task has no folds")
    flags = plan.flags | {"runs": plan.arguments.get("runs"), "folds": folds}
    result["command"] = _command_line(config, flags)
    result_files.save_result(folder / BENCHMARK_RESULTS, result)
    return result_files.pooled_figures(result)


def _command_line(config: str | None, flags: Settings) -> str:
    """Returns the shell command that repeats a benchmark."""
    words = ["rllib-parse", "benchmark"]
    if config:
        words.append(config)
    for name, setting in flags.items():
        if setting is None:
            continue
        # A list is a repeated flag, except that a curriculum is one YAML value.
        values = setting if isinstance(setting, list) and name != "curriculum" else [setting]
        for value in values:
            if isinstance(value, bool):
                words.append(flag_of(name if value else f"no_{name}"))
            else:
                words += [flag_of(name), str(value)]
    return shlex.join(words)

"""Trains a plan's unfinished runs as one Tune experiment, in which each trial leaves an ordinary run."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import ray
from ray import tune

from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import RESULTS
from rllib_parse.rllib.cluster import local_ray, quiet_logs
from rllib_parse.runs.build import build_config
from rllib_parse.runs.data import RunData, read_run_data, run_data_key
from rllib_parse.runs.folder import RunFolder
from rllib_parse.runs.launcher import (
    MAX_PENDING_TRIALS,
    Bundle,
    TrialResources,
    last_line,
    launch,
    run_bundles,
)
from rllib_parse.runs.options import TrainOptions
from rllib_parse.runs.resolving import resolve, resumed_settings, train_options
from rllib_parse.runs.resources import gpus_per_learner
from rllib_parse.runs.run import train_or_resume
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Results, Settings

SMALLEST_GPU_SHARE = 0.01


class PendingRun(NamedTuple):
    """A run that has training left to do."""

    settings: Settings
    run_data: RunData


def pending_runs(folder: Path, runs: dict[str, Settings], trust_pickle: bool) -> dict[str, PendingRun]:
    """Checks the runs, and returns the unfinished ones with their data. It changes no file.

    Both mappings are keyed by a run's path within `folder`.
    """
    pending = {}
    data_by_key: dict[str, RunData] = {}
    for name, settings in runs.items():
        spec, run_folder = resolve(settings), RunFolder(folder / name)
        spec.warn_of_idle_options()
        if _is_finished(run_folder, settings):
            continue
        run_folder.check_resumable(trust_pickle)
        key = run_data_key(spec.options)
        if key not in data_by_key:
            data_by_key[key] = read_run_data(spec.options)
            with quiet_logs():  # An error in the options then shows once, and before Ray starts.
                build_config(spec, data_by_key[key])
        pending[name] = PendingRun(settings, data_by_key[key])
    return pending


def _is_finished(run_folder: RunFolder, settings: Settings) -> bool:
    """Returns whether the folder has results for the budget and the split that `settings` ask for."""
    if not run_folder.holds_run():
        return False
    stored = run_folder.options()
    requested = train_options(resumed_settings(stored, settings, run_folder.path))
    trained = train_options(stored)
    is_unchanged = requested.budget == trained.budget and requested.test == trained.test
    return is_unchanged and (run_folder.path / RESULTS).exists()


def train_pending(
    folder: Path,
    pending: dict[str, PendingRun],
    cpus: int | str | None,
    address: str | None,
    trust_pickle: bool,
) -> dict[str, str]:
    """Trains the runs, and returns the state of each: "finished", "stopped", or the last line of its error.

    The runs' folders hold all that resuming needs, so Tune's files go to a temporary folder.
    """
    first_settings = next(iter(pending.values())).settings
    with (
        quiet_logs(),
        local_ray(int(cpus) if cpus else None, address),
        tempfile.TemporaryDirectory() as tune_folder,
    ):
        resources = _wait_for_resources(train_options(first_settings), min(len(pending), MAX_PENDING_TRIALS))
        results = launch(
            tune.with_parameters(_train_trial, folder=folder, pending=pending, trust_pickle=trust_pickle),
            tune.TuneConfig(trial_name_creator=lambda trial: trial.config["run"].replace("/", " ")),
            tune.RunConfig(storage_path=tune_folder),
            param_space={"run": tune.grid_search(list(pending))},
            resources_of=lambda _: resources,
            first_config={},
            metric=_objective(first_settings),
            output=folder,
        )
        errors = {result.config["run"]: last_line(result.error) for result in results if result.error}
    states = {name: "finished" if (folder / name / RESULTS).exists() else "stopped" for name in pending}
    return states | errors


def _train_trial(
    config: dict[str, str], folder: Path, pending: dict[str, PendingRun], trust_pickle: bool
) -> Results:
    """Trains the run that a Tune trial's config names, and returns its score and its device."""
    if not folder.is_dir():
        raise InputError(f"this machine cannot see {folder}: on a cluster, --out must be a shared folder")
    settings, run_data = pending[config["run"]]
    last_iteration: Results = {}
    results = train_or_resume(
        folder / config["run"], settings | {"cpus": None}, trust_pickle, last_iteration.update, run_data
    )
    objective = _objective(settings)
    return {objective: results[objective], "device": last_iteration.get("device")}


def _objective(settings: Settings) -> str:
    return family_named(settings.get("env")).metrics_on(settings.get("track")).objective


def _wait_for_resources(options: TrainOptions, copies: int) -> TrialResources:
    """Waits until the cluster can hold one run, and returns its resources. `copies` of it will start."""

    def resources_with(driver: Bundle, learner_gpus: float = 0) -> TrialResources:
        return TrialResources(run_bundles(options, driver, learner_gpus), "one run", options.wait_minutes)

    if options.remote_learners:
        resources = resources_with({"CPU": 1}, gpus_per_learner(options))
        resources.wait_for_room(copies)
        return resources
    # Runs share the GPUs as they do the CPUs, in a ratio that is known only once a node is up.
    least_share = SMALLEST_GPU_SHARE if options.wants_gpu else 0
    resources_with({"CPU": 1, "GPU": least_share}).wait_for_room(copies)
    cluster = ray.cluster_resources()
    gpus_per_cpu = 0 if options.wants_gpu is False else min(1, cluster.get("GPU", 0) / cluster["CPU"])
    return resources_with({"CPU": 1, "GPU": max(least_share, int(100 * gpus_per_cpu) / 100)})

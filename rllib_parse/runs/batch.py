"""Trains many runs as one Tune experiment, in which every trial leaves an ordinary run."""

import tempfile
from pathlib import Path
from typing import Any

import ray
from ray import tune

from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import RESULTS
from rllib_parse.rllib.cluster import local_ray, quiet_logs
from rllib_parse.rllib.nodes import NodeWait, has_other_nodes, require_room
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.data import RunData, read_run_data, run_data_key
from rllib_parse.runs.folder import RunFolder
from rllib_parse.runs.launcher import fit
from rllib_parse.runs.options import TrainOptions
from rllib_parse.runs.pickles import check_checkpoint
from rllib_parse.runs.resolving import resumed_settings, train_options, warn_of_idle_options
from rllib_parse.runs.resources import settled_gpus
from rllib_parse.runs.run import train
from rllib_parse.runs.sweeps.trials import (
    LOST_NODE_RETRIES,
    MOST_WAITING_TRIALS,
    NodeWatch,
    Progress,
    last_line,
    run_bundles,
)
from rllib_parse.utils.errors import InputError

Pending = dict[str, tuple[dict[str, Any], RunData]]  # By path: the options, and what they read.
SMALLEST_GPU_SHARE = 0.01


def pending_runs(folder: Path, plan: dict[str, dict[str, Any]], trust_pickle: bool) -> Pending:
    """Those that have training to do. `plan` has each run's options by its path. It changes no file."""
    pending, materials = {}, {}
    for name, settings in plan.items():
        options, run = train_options(settings), RunFolder(folder / name)
        warn_of_idle_options(options)
        if not _is_finished(run, settings):
            run.check_resumable()
            for checkpoint in run.checkpoints()[-1:]:
                check_checkpoint(checkpoint, trust_pickle)
            if (key := run_data_key(options)) not in materials:
                materials[key] = read_run_data(options)
                with quiet_logs():  # A fault in the options shows once, and before Ray starts.
                    algorithm_config(options, *materials[key])
            pending[name] = settings, materials[key]
    return pending


def _is_finished(run: RunFolder, settings: dict[str, Any]) -> bool:
    if not run.holds_run():
        return False
    stored = run.options()
    wanted, had = train_options(resumed_settings(stored, settings, run.path)), train_options(stored)
    return (wanted.budget, wanted.test) == (had.budget, had.test) and (run.path / RESULTS).exists()


def _train_one(config: dict[str, str], folder: Path, pending: Pending, trust_pickle: bool) -> dict[str, Any]:
    settings, materials = pending[config["run"]]
    settings, latest = settings | {"cpus": None}, dict[str, Any]()
    if not folder.is_dir():
        raise InputError(f"this machine cannot see {folder}: on a cluster, --out must be a shared folder")
    run = RunFolder(folder / config["run"])
    results = train(
        out=run.path,
        resume=run.is_begun(),
        trust_pickle=trust_pickle,
        materials=materials,
        watcher=latest.update,
        **settings,
    )
    return {_objective(settings): results[_objective(settings)], "device": latest.get("device")}


def _objective(settings: dict[str, Any]) -> str:
    return family_named(settings.get("env")).metrics_on(settings.get("track")).objective


def _room_for_a_run(options: TrainOptions, copies: int) -> list[dict[str, float]]:
    """Waits until the cluster can hold one run, and returns its bundles. `copies` of it will be started."""
    if options.remote_learners:
        bundles = run_bundles(options, {"CPU": 1}, settled_gpus(options))
        require_room(bundles, "one run", options.wait_minutes, copies)
        return bundles
    # Runs share the GPUs as they do the CPUs, in a ratio that is known only once a node is up.
    least = {"CPU": 1, "GPU": SMALLEST_GPU_SHARE if options.wants_gpu else 0}
    require_room(run_bundles(options, least, 0), "one run", options.wait_minutes, copies)
    present = ray.cluster_resources()
    gpus_per_cpu = 0 if options.wants_gpu is False else min(1, present.get("GPU", 0) / present["CPU"])
    share = max(least["GPU"], int(100 * gpus_per_cpu) / 100)
    return run_bundles(options, {"CPU": 1, "GPU": share}, 0)


def train_all(
    folder: Path, pending: Pending, cpus: int | str | None, address: str | None, trust_pickle: bool
) -> dict[str, str]:
    """Returns each run's state, such as "finished".

    The runs' own folders hold all that resuming needs, so Tune's record of them is not kept.
    """
    if not pending:
        return {}
    settings, _ = next(iter(pending.values()))
    first = train_options(settings)
    with (
        quiet_logs(),
        local_ray(int(cpus) if cpus else None, address),
        tempfile.TemporaryDirectory() as storage,
    ):
        bundles = _room_for_a_run(first, min(len(pending), MOST_WAITING_TRIALS))
        watch = NodeWatch(NodeWait(bundles, "one run", first.wait_minutes))
        trainable = tune.with_resources(
            tune.with_parameters(_train_one, folder=folder, pending=pending, trust_pickle=trust_pickle),
            tune.PlacementGroupFactory(bundles),
        )
        tuner = tune.Tuner(
            trainable,
            param_space={"run": tune.grid_search(list(pending))},
            tune_config=tune.TuneConfig(
                reuse_actors=True, trial_name_creator=lambda trial: trial.config["run"].replace("/", " ")
            ),
            run_config=tune.RunConfig(
                storage_path=storage,
                verbose=0,
                callbacks=[Progress(_objective(settings)), watch],
                failure_config=tune.FailureConfig(max_failures=LOST_NODE_RETRIES if has_other_nodes() else 0),
            ),
        )
        results = fit(tuner, folder)
        errors = {one.config["run"]: last_line(one.error) for one in results if one.error}
    return {
        name: errors.get(name, "finished" if (folder / name / RESULTS).exists() else "stopped")
        for name in pending
    }

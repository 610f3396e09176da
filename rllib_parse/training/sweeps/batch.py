"""Trains many runs as one Tune experiment, in which every trial leaves an ordinary run."""

import tempfile
from pathlib import Path
from typing import Any

from rllib_parse.core.errors import InputError
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import RESULTS
from rllib_parse.training.config.options import TrainOptions, train_options
from rllib_parse.training.runs.data import RunData, read_run_data, run_data_key
from rllib_parse.training.runs.folder import RunFolder
from rllib_parse.training.runs.run import resumed_options, train


def train_all(
    folder: Path, plan: dict[str, dict[str, Any]], cpus: int | str | None = None, address: str | None = None
) -> dict[str, str]:
    """`plan` has each run's options by its path. Returns each one's state, such as "finished"."""
    pending, materials = {}, {}
    for name, settings in plan.items():
        options, run = train_options(settings), RunFolder(folder / name)
        options.warn_of_idle_options(options.family.defaults)
        if not _is_finished(run, options, settings):
            if (key := run_data_key(options)) not in materials:
                materials[key] = read_run_data(options)
            pending[name] = settings, materials[key]
    return dict.fromkeys(plan, "finished") | (_run_all(folder, pending, cpus, address) if pending else {})


def _is_finished(run: RunFolder, options: TrainOptions, settings: dict[str, Any]) -> bool:
    if not run.holds_run():
        return False
    wanted, stored = resumed_options(run, options, settings), train_options(run.options())
    return (wanted.budget, wanted.test) == (stored.budget, stored.test) and (run.path / RESULTS).exists()


def _train_one(
    config: dict[str, str], folder: Path, pending: dict[str, tuple[dict[str, Any], RunData]]
) -> dict[str, Any]:
    settings, materials = pending[config["run"]]
    settings, latest = settings | {"cpus": None}, dict[str, Any]()
    if not folder.is_dir():
        raise InputError(f"this machine cannot see {folder}: on a cluster, --out must be a shared folder")
    run = RunFolder(folder / config["run"])
    results = train(
        out=run.path, resume=run.is_begun(), materials=materials, watcher=latest.update, **settings
    )
    return {_objective(settings): results[_objective(settings)], "device": latest.get("device")}


def _objective(settings: dict[str, Any]) -> str:
    return family_named(settings.get("env")).metrics_on(settings.get("track")).objective


def _run_all(
    folder: Path,
    pending: dict[str, tuple[dict[str, Any], RunData]],
    cpus: int | str | None,
    address: str | None,
) -> dict[str, str]:
    """The runs' own folders hold all that resuming needs, so Tune's record of them is not kept."""
    import ray
    from ray import tune

    from rllib_parse.training.engine.cluster import check_resources, local_ray, quiet_logs
    from rllib_parse.training.runs.build import algorithm_config
    from rllib_parse.training.sweeps.stopping import fit
    from rllib_parse.training.sweeps.trials import Progress, last_line, worker_bundles

    settings, materials = next(iter(pending.values()))
    with quiet_logs():  # A fault in the options shows once, and before Ray starts.
        algorithm_config(first := train_options(settings), *materials)
    with (
        quiet_logs(),
        local_ray(int(cpus) if cpus else None, address),
        tempfile.TemporaryDirectory() as storage,
    ):
        have = ray.cluster_resources()
        wanted = first.wants_gpu
        check_resources({"GPU": bool(wanted)}, "--device cuda")
        gpus = 0 if wanted is False else have.get("GPU", 0)
        share = {"CPU": 1, "GPU": int(100 * min(1, gpus / have["CPU"])) / 100}
        bundles = [share | {"GPU": 0} if first.learners else share, *worker_bundles(first)]
        check_resources({"CPU": sum(one.get("CPU", 0) for one in bundles)}, "one run")
        trainable = tune.with_resources(
            tune.with_parameters(_train_one, folder=folder, pending=pending),
            tune.PlacementGroupFactory(bundles),
        )
        tuner = tune.Tuner(
            trainable,
            param_space={"run": tune.grid_search(list(pending))},
            tune_config=tune.TuneConfig(
                reuse_actors=True, trial_name_creator=lambda trial: trial.config["run"].replace("/", " ")
            ),
            run_config=tune.RunConfig(
                storage_path=storage, verbose=0, callbacks=[Progress(_objective(settings))]
            ),
        )
        results = fit(tuner, folder)
        errors = {one.config["run"]: last_line(one.error) for one in results if one.error}
    return {
        name: errors.get(name, "finished" if (folder / name / RESULTS).exists() else "stopped")
        for name in pending
    }

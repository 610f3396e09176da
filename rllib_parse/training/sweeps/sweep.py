"""A sweep from start to finish: search on validation, then train the winner afresh and test it once."""

import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml
from pyarrow import ArrowException, fs

from rllib_parse.core.errors import InputError
from rllib_parse.core.files import StrPath, json_text, read_text, reading, write_text
from rllib_parse.core.run_files import RESULTS
from rllib_parse.training.config.options import train_options
from rllib_parse.training.engine.cluster import check_resources, has_other_nodes, local_ray, quiet_logs
from rllib_parse.training.runs.build import algorithm_config, resolved
from rllib_parse.training.runs.data import RunData, read_run_data, run_data_key
from rllib_parse.training.runs.folder import FINAL_RUNS, LOCK, locked
from rllib_parse.training.runs.run import train
from rllib_parse.training.sweeps.output import ranked, write_ranking
from rllib_parse.training.sweeps.search_space import SweepPlan, read_plan
from rllib_parse.training.sweeps.trials import trial_bundles
from rllib_parse.training.sweeps.tuning import Storage, search

PLAN, BEST, ORIGIN = "sweep.yaml", "best.yaml", "trials_path.txt"


def sweep(
    config: StrPath,
    out: StrPath,
    *,
    resume: bool = False,
    storage: str | None = None,
    address: str | None = None,
    cpus: int | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Returns the ranked `trials`, the `best` settings, and the `final` runs' test results.

    The mean of those stands under the name of the family's objective, such as `regret`.

    `storage` is a shared folder or a bucket's address for the trials; the results are copied there too.
    `device` overrides the file's, for the trials and the winner.
    """
    plan, folder = read_plan(config), Path(out).expanduser().resolve()
    _check_folder(folder, plan, resume)
    if device:
        plan = replace(plan, fixed=plan.fixed | {"device": device})
    readings = map(train_options, plan.readings())
    materials = {run_data_key(options): read_run_data(options) for options in readings}
    with quiet_logs():
        for options in map(train_options, plan.probes()):
            algorithm_config(options, *materials[run_data_key(options)])
        place = _open_storage(storage, folder, resume)
        _check_unmoved(folder, place)
        with local_ray(cpus, address):
            _check_cluster(plan, storage)
            with locked(folder):
                write_text(folder / PLAN, read_text(config))
                write_text(folder / ORIGIN, place.path)
                results = _search_and_test(plan, materials, place, folder)
    if storage:
        place.filesystem.create_dir(f"{place.path}/results")
        fs.copy_files(
            str(folder), f"{place.path}/results", destination_filesystem=place.filesystem, use_threads=False
        )
    return results


def _check_folder(folder: Path, plan: SweepPlan, resume: bool) -> None:
    if not (folder / PLAN).exists():
        if folder.is_file() or any(path.name != LOCK for path in folder.glob("*")):
            raise InputError(f"{folder} is in use and holds no sweep. Give a new or empty folder as --out")
    elif not resume:
        raise InputError(f"{folder} holds a sweep already. Continue it with --resume, or give another --out")
    elif read_plan(folder / PLAN) != plan:
        raise InputError(f"the sweep's file has changed since it began. Resume with {folder / PLAN}")


def _open_storage(storage: str | None, folder: Path, resume: bool) -> Storage:
    if not storage:
        place = Storage(fs.LocalFileSystem(), str(folder), "tune")
        if (folder / BEST).exists() and not place.holds_search():
            raise InputError(
                f"{folder} does not hold its trials. Give the --storage that the sweep began with"
            )
        return place
    try:
        filesystem, parent = fs.FileSystem.from_uri(
            storage if "://" in storage else Path(storage).expanduser().resolve()
        )
        place = Storage(filesystem, parent.rstrip("/"), folder.name)
        filesystem.create_dir(place.parent)
        is_used = place.holds_search()
    except (ArrowException, OSError) as error:
        raise InputError(f"cannot use the storage {storage}: {error}") from error
    if isinstance(filesystem, fs.LocalFileSystem) and Path(place.path).is_relative_to(folder):
        raise InputError(
            "--storage must lie apart from --out, since the trials go in a folder of --out's name"
        )
    if is_used and not resume:
        raise InputError(
            f"{place.path} holds a sweep already. Continue it with --resume, or give another --out"
        )
    return place


def _check_unmoved(folder: Path, place: Storage) -> None:
    """Tune would send the trials that are still to come to the old place, where they would fail."""
    is_unfinished = (folder / ORIGIN).exists() and not (folder / BEST).exists()
    if is_unfinished and (origin := read_text(folder / ORIGIN)) != place.path:
        raise InputError(
            f"this search is unfinished, and began with its trials in {origin}. Move the sweep back, or "
            "give the --storage that it began with"
        )


def _check_cluster(plan: SweepPlan, storage: str | None) -> None:
    if not storage and has_other_nodes():
        raise InputError("trials on several nodes need a folder that all share, or a bucket: give --storage")
    for settings in plan.probes():
        bundles = trial_bundles(plan, settings)
        check_resources(
            {name: sum(one.get(name, 0) for one in bundles) for name in ("CPU", "GPU")}, "one trial"
        )


def _search_and_test(
    plan: SweepPlan, materials: dict[str, RunData], place: Storage, folder: Path
) -> dict[str, Any]:
    outcomes = ranked(search(plan, materials, place), plan.metrics)
    rows = write_ranking(folder, plan, outcomes)
    if not outcomes or outcomes[0].status.startswith("failed") or not outcomes[0].history:
        raise InputError(f"no trial gave a result; see {folder / 'trials.md'}")
    options = train_options(plan.settings(outcomes[0].settings))
    own = materials[run_data_key(options)]
    best = resolved(options, algorithm_config(options, *own)).model_dump(mode="json", exclude_unset=True)
    write_text(folder / BEST, yaml.safe_dump(best, sort_keys=False))

    searched = max(train_options(settings).seed for settings in plan.probes()) + plan.options.seeds
    final = {}
    for seed in range(searched, searched + plan.options.final_seeds):
        run = folder / FINAL_RUNS / f"seed{seed}"
        if not (run / RESULTS).exists():
            settings: dict[str, Any] = best | {"seed": seed}
            train(out=run, resume=True, materials=own, **settings)
        with reading(run / RESULTS) as data:
            final[seed] = json.loads(data)
    objective = plan.metrics.objective
    mean = fmean(one[objective] for one in final.values()) if final else None
    results = {"best": best, objective: mean, "final": final, "trials": rows}
    write_text(folder / RESULTS, json_text(results))
    return results

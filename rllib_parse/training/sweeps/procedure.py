"""A sweep from start to finish: search on validation, then train the winner afresh and test it once."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from pyarrow import ArrowException, fs

from rllib_parse.core.errors import InputError, warn
from rllib_parse.core.files import StrPath, json_text, read_text, reading, write_text
from rllib_parse.core.run_files import BEST, ORIGIN, PLAN, RESULTS
from rllib_parse.core.yaml_files import parse_yaml, yaml_text
from rllib_parse.training.config.options import RunOptions, train_options
from rllib_parse.training.engine.array_config import ArrayConfig
from rllib_parse.training.engine.cluster import check_resources, has_other_nodes, local_ray, quiet_logs
from rllib_parse.training.runs.build import algorithm_config, resolved
from rllib_parse.training.runs.data import RunData, read_run_data, run_data_key
from rllib_parse.training.runs.folder import FINAL_RUNS, RunFolder
from rllib_parse.training.runs.run import train
from rllib_parse.training.sweeps.output import ranked, write_ranking
from rllib_parse.training.sweeps.search_space import SweepPlan, read_plan
from rllib_parse.training.sweeps.trials import trial_bundles
from rllib_parse.training.sweeps.tuning import Storage, search


def conduct(
    config: StrPath,
    folder: Path,
    resume: bool,
    storage: str | None,
    address: str | None,
    cpus: int | None,
    overrides: dict[str, str],
) -> dict[str, Any]:
    """The arguments are those of `sweep`, whose folder is locked by now."""
    encoding = overrides.get("encoding")
    plan = read_plan(config, encoding, track := overrides.get("track"))
    if (folder / PLAN).exists() and read_plan(folder / PLAN) != plan:
        raise InputError(
            f"the sweep's file or its track has changed since it began. Resume with {folder / PLAN}"
        )
    plan = replace(plan, fixed=plan.fixed | overrides)
    readings = map(train_options, plan.readings())
    materials = {run_data_key(options): read_run_data(options) for options in readings}
    with quiet_logs():
        for options in map(train_options, plan.probes()):
            options.warn_of_idle_options(options.family.defaults)
            built = algorithm_config(options, *materials[run_data_key(options)])
            if plan.options.scheduler == "pbt" and not isinstance(built, ArrayConfig):
                raise InputError(
                    f"population-based training cannot change the settings of {options.algo} on the "
                    f"{options.api_stack} stack, since its checkpoints bring the old ones back"
                )
        place = _open_storage(storage, folder, resume)
        if resume and not ((folder / PLAN).exists() or place.holds_search()):
            warn(f"{folder} holds no sweep to resume, so a new one starts")
        with local_ray(cpus, address):
            _check_cluster(plan, storage)
            text = read_text(config, encoding)
            write_text(
                folder / PLAN, yaml_text(parse_yaml(text, str(config)) | {"track": track}) if track else text
            )
            write_text(folder / ORIGIN, place.path)
            results = _search_and_test(plan, materials, place, folder)
    if storage:
        place.filesystem.create_dir(f"{place.path}/results")
        fs.copy_files(
            str(folder), f"{place.path}/results", destination_filesystem=place.filesystem, use_threads=False
        )
    return results


def _open_storage(storage: str | None, folder: Path, resume: bool) -> Storage:
    if not storage:
        place = Storage(fs.LocalFileSystem(), str(folder), "tune")
        was_stored = (folder / ORIGIN).exists() and not read_text(folder / ORIGIN).endswith("/tune")
        if (was_stored or (folder / BEST).exists()) and not place.holds_search():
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
    outcomes = ranked(search(plan, materials, place, retry=not (folder / BEST).exists()), plan.metrics)
    (folder / RESULTS).unlink(missing_ok=True)
    rows = write_ranking(folder, plan, outcomes)
    if not outcomes or outcomes[0].status.startswith("failed") or not outcomes[0].history:
        raise InputError(f"no trial gave a result; see {folder / 'trials.md'}")
    options = train_options(plan.settings(outcomes[0].settings))
    own = materials[run_data_key(options)]
    best = resolved(options, algorithm_config(options, *own)).model_dump(mode="json", exclude_unset=True)
    for run in (folder / FINAL_RUNS).glob("seed*"):
        _remove_unless_trained_with(RunFolder(run), best)
    write_text(folder / BEST, yaml_text(best))

    searched = max(train_options(settings).seed for settings in plan.probes()) + plan.options.seeds
    final = {}
    for seed in range(searched, searched + plan.options.final_seeds):
        run = folder / FINAL_RUNS / f"seed{seed}"
        if not (run / RESULTS).exists():
            settings: dict[str, Any] = best | {"seed": seed}
            train(out=run, resume=RunFolder(run).is_begun(), materials=own, **settings)
        with reading(run / RESULTS) as data:
            final[seed] = json.loads(data)
    objective = plan.metrics.objective
    mean = fmean(one[objective] for one in final.values()) if final else None
    results = {"best": best, objective: mean, "final": final, "trials": rows}
    write_text(folder / RESULTS, json_text(results))
    return results


def _remove_unless_trained_with(run: RunFolder, best: dict[str, Any]) -> None:
    """A search that has gone on may have a new winner, and the old one's results must not pass for its."""
    if not run.is_begun():
        return
    theirs, ours = map(train_options, (run.options() if run.holds_run() else run.request(), best))
    names = best.keys() - {"seed", "encoding", *RunOptions.model_fields}
    if theirs.budget != ours.budget or any(getattr(theirs, one, None) != getattr(ours, one) for one in names):
        warn(f"{run.path} was trained with an earlier winner's settings, so it is replaced")
        shutil.rmtree(run.path)

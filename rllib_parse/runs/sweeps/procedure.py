"""A sweep from start to finish: search on validation, then train the winner afresh and test it once."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from pyarrow import ArrowException, fs

from rllib_parse import migrations
from rllib_parse.core.run_files import BEST, ORIGIN, PLAN, RESULTS
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.cluster import local_ray, quiet_logs
from rllib_parse.rllib.nodes import has_other_nodes
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.data import RunData, read_run_data, run_data_key
from rllib_parse.runs.folder import FINAL_RUNS, RunFolder
from rllib_parse.runs.options import RunOptions
from rllib_parse.runs.resolving import train_options, warn_of_idle_options
from rllib_parse.runs.resources import remote_gpu_layout
from rllib_parse.runs.run import train
from rllib_parse.runs.sweeps.record import RUNNING, SearchRecord, Storage
from rllib_parse.runs.sweeps.report import ranked, small_validation_warning, write_report
from rllib_parse.runs.sweeps.search import await_room, checked_starts, search
from rllib_parse.runs.sweeps.search_space import SweepPlan, read_plan
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, json_text, read_text, reading, write_text
from rllib_parse.utils.yaml_files import parse_yaml, yaml_text


def conduct(
    config: StrPath,
    folder: Path,
    resume: bool,
    trust_pickle: bool,
    storage: str | None,
    address: str | None,
    cpus: int | None,
    overrides: dict[str, Any],
) -> dict[str, Any]:
    """The arguments are those of `sweep`, whose folder is locked by now."""
    encoding = overrides.get("encoding")
    plan = read_plan(config, encoding, track := overrides.get("track"))
    if (folder / PLAN).exists() and read_plan(folder / PLAN) != plan:
        raise InputError(
            f"the sweep's file or its track has changed since it began. Resume with {folder / PLAN}"
        )
    place = _open_storage(storage, folder, resume)
    record = _record_in(place, plan, folder, resume)
    starts = checked_starts(record, place, trust_pickle)
    plan = replace(plan, fixed=record.defaults | plan.fixed | overrides)
    readings = map(train_options, plan.readings())
    materials = {run_data_key(options): read_run_data(options) for options in readings}
    with quiet_logs():
        for options in map(train_options, plan.probes()):
            warn_of_idle_options(options)
            built = algorithm_config(options, *materials[run_data_key(options)])
            if plan.options.scheduler == "pbt" and not isinstance(built, ArrayConfig):
                raise InputError(
                    f"population-based training cannot change the settings of {options.algo} on the "
                    f"{options.api_stack} stack, since its checkpoints bring the old ones back"
                )
        with local_ray(cpus, address):
            if not storage and has_other_nodes():
                raise InputError(
                    "trials on several nodes need a folder that all share, or a bucket: give --storage"
                )
            await_room(plan, record)
            if warning := small_validation_warning(_validation_examples(materials)):
                warn(warning)
            text = read_text(config, encoding)
            write_text(
                folder / PLAN, yaml_text(parse_yaml(text, str(config)) | {"track": track}) if track else text
            )
            write_text(folder / ORIGIN, place.path)
            search(plan, materials, place, record, starts)
            results = _test_winner(plan, materials, record, folder, trust_pickle)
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
        if (was_stored or (folder / BEST).exists()) and not place.files():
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
        is_used = bool(place.files())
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


def _record_in(place: Storage, plan: SweepPlan, folder: Path, resume: bool) -> SearchRecord:
    named = plan.fixed | plan.spaces
    if not (record := place.read_record(named)):
        if resume and not (folder / PLAN).exists():
            warn(f"{folder} holds no sweep to resume, so a new one starts")
        return SearchRecord()
    has_other_defaults = record.defaults not in ({}, migrations.former_defaults(named))
    if has_other_defaults or not all(plan.holds(trial.settings) for trial in record.trials):
        raise InputError(f"the trials in {place.path} are not those of this sweep's file")
    if not (folder / BEST).exists():  # Whatever stopped the search may be what they failed of.
        for trial in record.trials:
            trial.status = RUNNING if trial.has_failed else trial.status
    return record


def _validation_examples(materials: dict[str, RunData]) -> int:
    return min(data.task.split_sizes()["validation"] for data in materials.values())


def _test_winner(
    plan: SweepPlan, materials: dict[str, RunData], record: SearchRecord, folder: Path, trust_pickle: bool
) -> dict[str, Any]:
    outcomes = ranked(record.trials, plan.metrics)
    (folder / RESULTS).unlink(missing_ok=True)
    findings = write_report(folder, plan, record.trials, _validation_examples(materials))
    if not outcomes or outcomes[0].has_failed or not outcomes[0].history:
        raise InputError(f"no trial gave a result; see {folder / 'trials.md'}")
    options = train_options(plan.settings(outcomes[0].settings))
    own = materials[run_data_key(options)]
    # With the model and the algorithm's defaults written in, the file outlives those defaults.
    listed = {*options.model_fields_set, "algo", "hidden_size"}
    best = options.model_dump(mode="json", include=listed, exclude_none=True)
    best |= {name: None for name, value in plan.settings(outcomes[0].settings).items() if value is None}
    for run in (folder / FINAL_RUNS).glob("seed*"):
        _remove_unless_trained_with(RunFolder(run), best)
    write_text(folder / BEST, yaml_text(best))

    searched = max(train_options(settings).seed for settings in plan.probes()) + plan.options.seeds
    final = {}
    for seed in range(searched, searched + plan.options.final_seeds):
        run = folder / FINAL_RUNS / f"seed{seed}"
        if not (run / RESULTS).exists():
            settings: dict[str, Any] = best | {"seed": seed} | remote_gpu_layout(options)
            train(
                out=run,
                resume=RunFolder(run).is_begun(),
                trust_pickle=trust_pickle,
                materials=own,
                **settings,
            )
        with reading(run / RESULTS) as data:
            final[seed] = json.loads(data)
    objective = plan.metrics.objective
    mean = fmean(one[objective] for one in final.values()) if final else None
    results = {"best": best, objective: mean, "final": final, **findings}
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

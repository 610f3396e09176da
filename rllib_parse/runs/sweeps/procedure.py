"""A sweep from start to finish: search on validation, then train the winner afresh and test it once."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from pyarrow import ArrowException, fs

from rllib_parse import migrations
from rllib_parse.core.run_files import BEST, PLAN, RESULTS, TRIALS_PATH
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.cluster import local_ray, quiet_logs
from rllib_parse.rllib.nodes import has_other_nodes
from rllib_parse.runs.build import build_config
from rllib_parse.runs.data import RunData, read_run_data, run_data_key
from rllib_parse.runs.folder import FINAL_RUNS, RunFolder
from rllib_parse.runs.options import RunOptions
from rllib_parse.runs.resolving import resolve, train_options
from rllib_parse.runs.resources import remote_gpu_layout
from rllib_parse.runs.run import train_or_resume
from rllib_parse.runs.sweeps.record import RUNNING, SearchRecord, Storage, TrialRecord
from rllib_parse.runs.sweeps.report import small_validation_warning, write_report
from rllib_parse.runs.sweeps.search import rewind_unfinished, search, wait_for_room
from rllib_parse.runs.sweeps.search_space import SweepPlan, read_plan
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, json_text, read_text, reading, write_text
from rllib_parse.utils.types import Results, Settings
from rllib_parse.utils.yaml_files import parse_yaml, yaml_text

LOCAL_TRIALS = "tune"  # The subfolder of a sweep that holds its trials, unless it has a --storage.


def run_sweep(
    config: StrPath,
    folder: Path,
    overrides: Settings,
    *,
    resume: bool,
    trust_pickle: bool,
    storage_uri: str | None,
    address: str | None,
    cpus: int | None,
) -> Results:
    """Does the work of `sweep`, in its locked folder. `overrides` replace the file's settings."""
    encoding, track = overrides.get("encoding"), overrides.get("track")
    plan = read_plan(config, encoding, track)
    if (folder / PLAN).exists() and read_plan(folder / PLAN) != plan:
        raise InputError(
            f"the sweep's file or its track has changed since it began. Resume with {folder / PLAN}"
        )
    storage = _shared_storage(storage_uri, folder, resume) if storage_uri else _local_storage(folder)
    record = _load_record(storage, plan, folder, resume)
    resume_points = rewind_unfinished(record, storage, trust_pickle)
    plan = replace(plan, fixed=record.defaults | plan.fixed | overrides)
    data_by_key = {
        run_data_key(options): read_run_data(options) for options in map(train_options, plan.readings())
    }
    validation_examples = min(run_data.task.split_sizes()["validation"] for run_data in data_by_key.values())

    with quiet_logs():
        _check_configs(plan, data_by_key)
        with local_ray(cpus, address):
            if not storage_uri and has_other_nodes():
                raise InputError(
                    "trials on several nodes need a folder that all share, or a bucket: give --storage"
                )
            wait_for_room(plan, record)
            if warning := small_validation_warning(validation_examples):
                warn(warning)
            _save_plan_file(config, folder, encoding, track)
            write_text(folder / TRIALS_PATH, storage.path)
            search(plan, data_by_key, storage, record, resume_points)

            (folder / RESULTS).unlink(missing_ok=True)
            findings = write_report(folder, plan, record.trials, validation_examples)
            winner = _winner(record, findings["trials"], folder)
            results = _test_winner(plan, winner, data_by_key, folder, trust_pickle) | findings
            write_text(folder / RESULTS, json_text(results))

    if storage_uri:
        copy = f"{storage.path}/results"
        storage.filesystem.create_dir(copy)
        fs.copy_files(str(folder), copy, destination_filesystem=storage.filesystem, use_threads=False)
    return results


def _local_storage(folder: Path) -> Storage:
    """Returns the storage inside the sweep's folder. Raises `InputError` if its trials are elsewhere."""
    storage = Storage(fs.LocalFileSystem(), str(folder), LOCAL_TRIALS)
    began_elsewhere = (folder / TRIALS_PATH).exists() and not read_text(folder / TRIALS_PATH).endswith(
        f"/{LOCAL_TRIALS}"
    )
    if (began_elsewhere or (folder / BEST).exists()) and not storage.files():
        raise InputError(f"{folder} does not hold its trials. Give the --storage that the sweep began with")
    return storage


def _shared_storage(uri: str, folder: Path, resume: bool) -> Storage:
    """Opens a shared folder or a bucket, in which the trials go under the name of the sweep's folder."""
    try:
        filesystem, parent = fs.FileSystem.from_uri(uri if "://" in uri else Path(uri).expanduser().resolve())
        storage = Storage(filesystem, parent.rstrip("/"), folder.name)
        filesystem.create_dir(storage.parent)
        is_used = bool(storage.files())
    except (ArrowException, OSError) as error:
        raise InputError(f"cannot use the storage {uri}: {error}") from error
    if isinstance(filesystem, fs.LocalFileSystem) and Path(storage.path).is_relative_to(folder):
        raise InputError(
            "--storage must lie apart from --out, since the trials go in a folder of --out's name"
        )
    if is_used and not resume:
        raise InputError(
            f"{storage.path} holds a sweep already. Continue it with --resume, or give another --out"
        )
    return storage


def _load_record(storage: Storage, plan: SweepPlan, folder: Path, resume: bool) -> SearchRecord:
    """Returns the stored record of the search, or a new one. Raises `InputError` if it is another plan's."""
    file_settings = plan.fixed | plan.spaces
    record = storage.read_record(file_settings)
    if not record:
        if resume and not (folder / PLAN).exists():
            warn(f"{folder} holds no sweep to resume, so a new one starts")
        return SearchRecord()
    has_other_defaults = record.defaults not in ({}, migrations.former_defaults(file_settings))
    if has_other_defaults or not all(plan.holds(trial.settings) for trial in record.trials):
        raise InputError(f"the trials in {storage.path} are not those of this sweep's file")
    if not (folder / BEST).exists():
        # Whatever stopped the search may also have made trials fail, so they are tried again.
        for trial in record.trials:
            if trial.has_failed:
                trial.status = RUNNING
    return record


def _check_configs(plan: SweepPlan, data_by_key: dict[str, RunData]) -> None:
    """Builds a config for every listed value and every end of a range, so errors show before Ray starts."""
    for spec in map(resolve, plan.probes()):
        options = spec.options
        spec.warn_of_idle_options()
        config = build_config(spec, data_by_key[run_data_key(options)])
        if plan.options.scheduler == "pbt" and not isinstance(config, ArrayConfig):
            raise InputError(
                f"population-based training cannot change the settings of {options.algo} on the "
                f"{options.api_stack} stack, since its checkpoints bring the old ones back"
            )


def _save_plan_file(config: StrPath, folder: Path, encoding: str | None, track: str | None) -> None:
    """Copies the sweep's file into its folder, with any `--track` written in, for `--resume` to read."""
    text = read_text(config, encoding)
    if track:
        text = yaml_text(parse_yaml(text, str(config)) | {"track": track})
    write_text(folder / PLAN, text)


def _winner(record: SearchRecord, ranking: list[Results], folder: Path) -> TrialRecord:
    """Returns the trial in the first row of the report. Raises `InputError` if even that has no score."""
    trials_by_name = {trial.name: trial for trial in record.trials}
    winner = trials_by_name[ranking[0]["trial"]] if ranking else None
    if not winner or winner.has_failed or not winner.history:
        raise InputError(f"no trial gave a result; see {folder / 'trials.md'}")
    return winner


def _test_winner(
    plan: SweepPlan, winner: TrialRecord, data_by_key: dict[str, RunData], folder: Path, trust_pickle: bool
) -> Results:
    """Writes best.yaml, and trains and tests it on seeds that the search did not use.

    Returns the `best` settings, the `final` runs' results by seed, and their mean objective.
    """
    settings = plan.settings(winner.settings)
    spec = resolve(settings)
    # With the model and the algorithm's defaults written in, the file outlives those defaults.
    names = {*spec.options.model_fields_set, "algo", "hidden_size"}
    best = spec.options.model_dump(mode="json", include=names, exclude_none=True)
    best |= {name: None for name, value in settings.items() if value is None}
    for path in (folder / FINAL_RUNS).glob("seed*"):
        _remove_unless_trained_with(RunFolder(path), best)
    write_text(folder / BEST, yaml_text(best))

    run_data = data_by_key[run_data_key(spec.options)]
    first_seed = max(train_options(probe).seed for probe in plan.probes()) + plan.options.seeds
    final = {}
    for seed in range(first_seed, first_seed + plan.options.final_seeds):
        path = folder / FINAL_RUNS / f"seed{seed}"
        if not (path / RESULTS).exists():
            seed_settings = best | {"seed": seed} | remote_gpu_layout(spec)
            train_or_resume(path, seed_settings, trust_pickle, run_data=run_data)
        with reading(path / RESULTS) as data:
            final[seed] = json.loads(data)
    objective = plan.metrics.objective
    mean = fmean(results[objective] for results in final.values()) if final else None
    return {"best": best, objective: mean, "final": final}


def _remove_unless_trained_with(run: RunFolder, best: Settings) -> None:
    """Deletes a final run whose settings are not `best`, since a resumed search may have a new winner."""
    if not run.is_begun():
        return
    trained, wanted = train_options(run.stored_settings()), train_options(best)
    names = best.keys() - {"seed", "encoding", *RunOptions.model_fields}
    has_other_settings = any(getattr(trained, name, None) != getattr(wanted, name) for name in names)
    if has_other_settings or trained.budget != wanted.budget:
        warn(f"{run.path} was trained with an earlier winner's settings, so it is replaced")
        shutil.rmtree(run.path)

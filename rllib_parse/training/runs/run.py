"""Trains one run from start to finish, or on from its last checkpoint."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rllib_parse.core.errors import InputError, warn
from rllib_parse.core.files import StrPath
from rllib_parse.core.interrupts import Interrupted
from rllib_parse.core.progress import waiting
from rllib_parse.core.registry import built_in_names
from rllib_parse.core.run_files import RESULTS
from rllib_parse.training.config.files import read_config
from rllib_parse.training.config.options import RunOptions, TrainOptions, overridden, train_options
from rllib_parse.training.runs.folder import RunFolder, locked, new_run_path

# Torch and Ray take seconds to import, so that waits until the folder is locked.
if TYPE_CHECKING:
    from rllib_parse.models.policy import Policy
    from rllib_parse.training.runs.data import RunData

Watcher = Callable[[dict[str, Any]], None]


def train(
    config: StrPath | None = None,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    watcher: Watcher | None = None,
    materials: "RunData | None" = None,
    **flags: object,
) -> dict[str, Any]:
    """One run. The arguments are those of `rllib_parse.train`."""
    if resume and not out:
        raise InputError("--resume needs the run's folder as --out")
    folder = RunFolder(Path(out or new_run_path()).expanduser())
    if not (resume and folder.holds_run()):
        folder.check_free()  # Someone's own folder gets no lock file.
    with locked(folder.path):
        if resume and folder.holds_run():
            # The family decides what the other options mean.
            given = _given(config, {"env": folder.options().get("env", built_in_names()[0])} | flags)
            return _go_on(folder, resumed_options(folder, train_options(given), given), watcher)
        folder.check_free()
        earlier = folder.request() if resume else {}
        given = overridden(
            earlier, _given(config, {name: earlier[name] for name in earlier.keys() & {"env"}} | flags)
        )
        options = train_options(given)
        if resume and not folder.is_begun():
            warn(f"{folder.path} holds no run to resume, so a new one starts")
        with folder.requesting(options.model_dump(mode="json", include={"algo", *given})):
            return _begin(folder, given, materials, watcher)


def _given(config: StrPath | None, flags: dict[str, object]) -> dict[str, Any]:
    return overridden(read_config(config, flags) if config else {}, flags)


def _begin(
    folder: RunFolder, given: dict[str, Any], materials: "RunData | None", watcher: Watcher | None
) -> dict[str, Any]:
    with waiting("Loading torch"):
        from rllib_parse.training.runs.curriculum import with_inherited_shape
        from rllib_parse.training.runs.data import read_run_data

    options = train_options(with_inherited_shape(given))
    options.warn_of_idle_options(options.family.defaults)
    options.warn_of_departures()
    return _train(folder, options, materials or read_run_data(options), watcher)


def _go_on(folder: RunFolder, options: TrainOptions, watcher: Watcher | None) -> dict[str, Any]:
    with waiting("Loading torch"):
        from rllib_parse.training.runs.data import RunData, read_run_data

    # A checkpoint's weights hold its word vectors, so their file is not needed again.
    if folder.checkpoints():
        return _train(folder, options, RunData(folder.task()), watcher)
    return _train(
        folder, options, read_run_data(options, folder.task() if folder.has_policy() else None), watcher
    )


def _train(
    folder: RunFolder, options: TrainOptions, materials: "RunData", watcher: Watcher | None
) -> dict[str, Any]:
    with waiting("Loading RLlib"):
        from rllib_parse.training.runs.loop import learn_and_test

    if options.curriculum and not folder.checkpoints():
        materials = materials._replace(start=_train_stages(folder, options, materials, watcher))
    return learn_and_test(folder, options, materials, watcher)


def _train_stages(
    folder: RunFolder, options: TrainOptions, materials: "RunData", watcher: Watcher | None
) -> "Policy":
    """Trains the stages that are not finished, and returns the last one's policy."""
    from rllib_parse.models.policy import load_policy
    from rllib_parse.training.engine.cluster import local_ray, quiet_logs
    from rllib_parse.training.runs.build import algorithm_config
    from rllib_parse.training.runs.curriculum import stage_folder, stage_settings
    from rllib_parse.training.runs.data import read_run_data

    stages = stage_settings(options, folder.path)
    with quiet_logs():
        algorithm_config(options, *materials)  # Any fault shows now, and not hours later.
        for own in (train_options(settings | {"init_from": None}) for settings in stages):
            algorithm_config(own, *read_run_data(own))
        with local_ray(options.cpus, options.address):
            folder.record(options)
            for number, settings in enumerate(stages, 1):
                stage = stage_folder(folder.path, number)
                if not (stage / RESULTS).exists():
                    try:
                        train(out=stage, resume=RunFolder(stage).is_begun(), watcher=watcher, **settings)
                    except Interrupted:
                        raise Interrupted(
                            f"Saved in stage {number}. Continue with --out {folder.path} --resume"
                        ) from None
    return load_policy(stage)


def resumed_options(folder: RunFolder, options: TrainOptions, given: dict[str, Any]) -> TrainOptions:
    stored = train_options(folder.options())
    # The run that it starts from may have moved, and matters only until the first checkpoint.
    free = {*RunOptions.model_fields, *["init_from"] * bool(stored.init_from)}
    for name in [name for name in type(options).model_fields if name in given and name not in free]:
        if getattr(options, name) not in (getattr(stored, name), None):
            raise InputError(
                f"{folder.path} was started with {name}={getattr(stored, name)!r}. On --resume only the "
                "budget and the resources may change"
            )
    changes = {name: given[name] for name in given.keys() & free}
    # The cluster that a run began on is seldom there to go back to.
    return train_options(overridden(stored.model_dump() | {"address": None}, changes))

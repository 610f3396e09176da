"""Trains one run from start to finish, or on from its last checkpoint."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import RESULTS
from rllib_parse.runs.folder import RunFolder, locked, new_run_path
from rllib_parse.runs.options import TrainOptions, overridden
from rllib_parse.runs.pickles import check_checkpoint, check_stored_options
from rllib_parse.runs.presets import read_config
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.interrupts import Interrupted
from rllib_parse.utils.progress import waiting

# Torch and Ray take seconds to import, so that waits until the folder is locked.
if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy
    from rllib_parse.runs.data import RunData

Watcher = Callable[[dict[str, Any]], None]


def train(
    config: StrPath | None = None,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    trust_pickle: bool = False,
    watcher: Watcher | None = None,
    materials: "RunData | None" = None,
    **flags: Any,
) -> dict[str, Any]:
    """One run. The arguments are those of `rllib_parse.train`."""
    if resume and not out:
        raise InputError("--resume needs the run's folder as --out")
    folder = RunFolder(Path(out or new_run_path()).expanduser())
    if not (resume and folder.holds_run()):
        folder.check_free()  # Someone's own folder gets no lock file.
    with locked(folder.path):
        has_run = resume and folder.holds_run()
        earlier = folder.options() if has_run else folder.request() if resume else {}
        context = {name: earlier[name] for name in _preset_keys(earlier)} | flags
        given = overridden(read_config(config, context) if config else {}, flags)
        if not trust_pickle:
            check_stored_options(earlier, given, folder.path)
        if has_run:
            return _go_on(folder, earlier, given, watcher, trust_pickle)
        folder.check_free()
        if resume and not folder.is_begun():
            warn(f"{folder.path} holds no run to resume, so a new one starts")
        with folder.requesting(given := overridden(earlier, given)):
            with waiting("Loading torch and RLlib"):
                from rllib_parse.runs.curriculum import with_inherited_shape
                from rllib_parse.runs.data import read_run_data
                from rllib_parse.runs.resolving import blaming, train_options, warn_of_idle_options

            given = with_inherited_shape(given)
            with blaming(config, context):
                options = train_options(given)
            warn_of_idle_options(options)
            options.warn_of_departures()
            return _train(folder, options, materials or read_run_data(options), watcher, trust_pickle)


def _preset_keys(options: Mapping[str, Any]) -> list[str]:
    """Those of the options that decide which file a preset's name stands for."""
    names = "env", *family_named(options.get("env")).preset_keys
    return [name for name in names if options.get(name)]


def _go_on(
    folder: RunFolder,
    stored: dict[str, Any],
    given: dict[str, Any],
    watcher: Watcher | None,
    trust_pickle: bool,
) -> dict[str, Any]:
    folder.check_resumable()
    for checkpoint in folder.checkpoints()[-1:]:  # Before Ray starts.
        check_checkpoint(checkpoint, trust_pickle)
    with waiting("Loading torch and RLlib"):
        from rllib_parse.runs.data import RunData, read_run_data
        from rllib_parse.runs.resolving import resumed_settings, train_options

    options = train_options(resumed_settings(stored, given, folder.path))
    if folder.checkpoints():  # Its weights hold the word vectors, so their file is not needed again.
        materials = RunData(folder.task())
    else:
        materials = read_run_data(options, folder.task() if folder.has_policy() else None)
    return _train(folder, options, materials, watcher, trust_pickle)


def _train(
    folder: RunFolder,
    options: TrainOptions,
    materials: "RunData",
    watcher: Watcher | None,
    trust_pickle: bool,
) -> dict[str, Any]:
    from rllib_parse.runs.loop import learn_and_test

    if options.curriculum and not folder.checkpoints():
        materials = materials._replace(start=_train_stages(folder, options, materials, watcher, trust_pickle))
    return learn_and_test(folder, options, materials, watcher, trust_pickle)


def _train_stages(
    folder: RunFolder,
    options: TrainOptions,
    materials: "RunData",
    watcher: Watcher | None,
    trust_pickle: bool,
) -> "Policy":
    """Trains the stages that are not finished, and returns the last one's policy."""
    from rllib_parse.nn.policy import load_policy
    from rllib_parse.rllib.cluster import local_ray, quiet_logs
    from rllib_parse.runs.build import algorithm_config
    from rllib_parse.runs.curriculum import stage_folder, stage_settings
    from rllib_parse.runs.data import read_run_data
    from rllib_parse.runs.resolving import train_options

    stages = stage_settings(options, folder.path)
    with quiet_logs():
        algorithm_config(options, *materials)  # Any fault shows now, and not hours later.
        for own in (train_options(settings | {"init_from": None}) for settings in stages):
            algorithm_config(own, *read_run_data(own))
        with local_ray(address=options.address) if options.address else nullcontext():
            folder.record(options)
            for number, settings in enumerate(stages, 1):
                stage = stage_folder(folder.path, number)
                if not (stage / RESULTS).exists():
                    try:
                        train(
                            out=stage,
                            resume=RunFolder(stage).is_begun(),
                            trust_pickle=trust_pickle,
                            watcher=watcher,
                            **settings,
                        )
                    except Interrupted:
                        raise Interrupted(
                            f"Saved in stage {number}. Continue with --out {folder.path} --resume"
                        ) from None
    return load_policy(stage)

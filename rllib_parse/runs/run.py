"""Opens a new or a stored run for training, and trains the stages of its curriculum.

Torch and Ray take seconds to import. This module imports them only inside its functions, once the folder is
locked and the request is saved, so that a run which is stopped during start-up can be resumed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import RESULTS
from rllib_parse.runs.folder import RunFolder, locked
from rllib_parse.runs.options import overridden
from rllib_parse.runs.pickles import check_stored_options
from rllib_parse.runs.presets import read_config
from rllib_parse.utils.errors import warn
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.interrupts import Interrupted
from rllib_parse.utils.progress import waiting
from rllib_parse.utils.types import Results, Settings

if TYPE_CHECKING:
    from rllib_parse.runs.data import RunData
    from rllib_parse.runs.loop import Run
    from rllib_parse.runs.resolving import RunSpec


@contextmanager
def open_run(
    out: StrPath,
    config: StrPath | None,
    flags: Settings,
    *,
    resume: bool,
    trust_pickle: bool,
    watcher: Callable[[Results], None] | None = None,
    run_data: RunData | None = None,
) -> Iterator[Run]:
    """Locks a run's folder, resolves its configuration, reads its data, and yields it ready to train.

    The arguments are those of `rllib_parse.train`. A new run that gets `run_data` reads no corpus.
    """
    folder = RunFolder(Path(out).expanduser())
    if not (resume and folder.holds_run()):
        folder.check_free()  # Before locking, so that an unrelated folder gets no lock file.
    with locked(folder.path):
        has_run = resume and folder.holds_run()
        stored = folder.stored_settings() if resume else {}
        preset_flags = _preset_selectors(stored) | flags
        overrides = overridden(read_config(config, preset_flags) if config else {}, flags)
        if not trust_pickle:
            check_stored_options(stored, overrides, folder.path)

        if has_run:
            folder.check_resumable(trust_pickle)
        else:
            folder.check_free()
            if resume and not folder.is_begun():
                warn(f"{folder.path} holds no run to resume, so a new one starts")

        settings = overridden(stored, overrides)
        with nullcontext() if has_run else folder.requesting(settings):
            with waiting("Loading torch and RLlib"):
                from rllib_parse.runs.data import read_run_data
                from rllib_parse.runs.loop import Run

            if has_run:
                spec, run_data = _load_stored_run(folder, stored, overrides)
            else:
                spec = _resolve_new_run(settings, config, preset_flags)
                run_data = run_data or read_run_data(spec.options)
            yield Run(folder, spec, run_data, watcher, trust_pickle)


def _preset_selectors(settings: Settings) -> Settings:
    """Returns the settings that decide which file a preset's name stands for."""
    names = "env", *family_named(settings.get("env")).preset_keys
    return {name: settings[name] for name in names if settings.get(name)}


def _resolve_new_run(settings: Settings, config: StrPath | None, preset_flags: Settings) -> RunSpec:
    """Resolves a new run's settings, and warns of any that have no effect or depart from its track."""
    from rllib_parse.runs.curriculum import with_inherited_shape
    from rllib_parse.runs.resolving import locating_errors, resolve

    settings = with_inherited_shape(settings)
    with locating_errors(config, preset_flags):
        spec = resolve(settings)
    spec.warn_of_idle_options()
    spec.options.warn_of_departures()
    return spec


def _load_stored_run(folder: RunFolder, stored: Settings, overrides: Settings) -> tuple[RunSpec, RunData]:
    """Returns the configuration and the data that a stored run resumes with."""
    from rllib_parse.runs.data import RunData, read_run_data
    from rllib_parse.runs.resolving import resolve, resumed_settings

    spec = resolve(resumed_settings(stored, overrides, folder.path))
    if folder.checkpoints():  # The weights hold the word vectors, so their file is not needed again.
        return spec, RunData(folder.task())
    task = folder.task() if folder.has_policy() else None
    return spec, read_run_data(spec.options, task)


def train_or_resume(
    path: Path,
    settings: Settings,
    trust_pickle: bool,
    watcher: Callable[[Results], None] | None = None,
    run_data: RunData | None = None,
) -> Results:
    """Trains a run that is part of a curriculum, a plan or a sweep. If it has begun, it is resumed."""
    from rllib_parse.runs.loop import train_and_test

    resume = RunFolder(path).is_begun()
    with open_run(
        path, None, settings, resume=resume, trust_pickle=trust_pickle, watcher=watcher, run_data=run_data
    ) as run:
        return train_and_test(train_curriculum(run))


def train_curriculum(run: Run) -> Run:
    """Trains the unfinished stages of a run's curriculum, and returns the run set to start from the last.

    A run that has no curriculum, or is past it, is returned as it is.
    """
    from rllib_parse.nn.policy import load_policy
    from rllib_parse.rllib.cluster import local_ray, quiet_logs
    from rllib_parse.runs.build import build_config
    from rllib_parse.runs.curriculum import stage_folder, stage_settings
    from rllib_parse.runs.data import read_run_data
    from rllib_parse.runs.resolving import resolve

    folder, options = run.folder, run.spec.options
    if not options.curriculum or folder.checkpoints():
        return run
    stages = stage_settings(run.spec, folder.path)
    with quiet_logs():
        # Every configuration is built first, so that an error shows now and not hours later.
        build_config(run.spec, run.run_data)
        for settings in stages:
            stage_spec = resolve(settings | {"init_from": None})
            build_config(stage_spec, read_run_data(stage_spec.options))
        with local_ray(address=options.address) if options.address else nullcontext():
            folder.record(options)
            for number, settings in enumerate(stages, 1):
                stage = stage_folder(folder.path, number)
                if (stage / RESULTS).exists():
                    continue
                try:
                    train_or_resume(stage, settings, run.trust_pickle, run.watcher)
                except Interrupted:
                    raise Interrupted(
                        f"Saved in stage {number}. Continue with --out {folder.path} --resume"
                    ) from None
    last_policy = load_policy(stage_folder(folder.path, len(stages)))
    return run._replace(run_data=run.run_data._replace(start=last_policy))

"""A run's folder, and the lock on a command's output. No file in a run names its path, so it can move."""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from rllib_parse.core.run_files import (
    CHECKPOINTS,
    CONFIG,
    FORMAT_VERSION,
    MARKER,
    METRICS,
    POLICY_FOLDER,
    RESULTS,
    SETTINGS,
    TASK,
    check_run_format,
    stored_options,
)
from rllib_parse.core.task import BaseTask, read_task
from rllib_parse.runs.options import TrainOptions, as_json
from rllib_parse.runs.pickles import check_checkpoint
from rllib_parse.runs.presets import read_config
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import (
    SCRATCH,
    atomically,
    output_folder,
    read_text,
    reading,
    write_text,
    writing,
)
from rllib_parse.utils.types import Settings
from rllib_parse.utils.version import VERSION
from rllib_parse.utils.yaml_files import yaml_text

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy

REQUEST = "requested.yaml"  # The settings that a run was asked for, kept until it has started.
LOCK = ".lock"
FINAL_RUNS = "final"  # The subfolder of a sweep that holds the winner's runs.


class RunFolder:
    """Reads and writes the files of one run: its options, its policy and its checkpoints."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def holds_run(self) -> bool:
        """Returns whether a run has got past start-up here, and has recorded its options."""
        return (self.path / MARKER).exists()

    def is_begun(self) -> bool:
        """Returns whether there is a run to resume, even one that was stopped during start-up."""
        return self.holds_run() or (self.path / REQUEST).exists()

    def has_policy(self) -> bool:
        """Returns whether `policy/` exists. It does not while the run is still in its curriculum."""
        return (self.path / POLICY_FOLDER / SETTINGS).exists()

    def check_format(self) -> None:
        check_run_format(self.path)

    def check_free(self) -> None:
        """Raises `InputError` unless a new run may start here."""
        if self.holds_run():
            raise InputError(
                f"{self.path} holds a run already. Continue it with --resume, or give another --out"
            )
        if not (is_empty(self.path) or (self.path / REQUEST).exists()):
            raise InputError(f"{self.path} is in use and holds no run. Give a new or empty folder as --out")

    def check_resumable(self, trust_pickle: bool) -> None:
        """Raises `InputError` if the latest checkpoint is unsafe or damaged, or a trained run has none.

        Without a checkpoint, the run would start again and overwrite its trained policy.
        """
        if checkpoints := self.checkpoints():
            check_checkpoint(checkpoints[-1], trust_pickle)
        # A run that was stopped before its first checkpoint has its untrained policy, and nothing more.
        elif (self.path / RESULTS).exists() or (self.has_policy() and self._is_policy_trained()):
            raise InputError(
                f"{self.path} has been trained, but has no {CHECKPOINTS}/ to resume from. To train on from "
                f"its weights, start a new run with --init-from {self.path}"
            )

    def _is_policy_trained(self) -> bool:
        """Returns whether `policy/` has been trained. An older release's does not say, but its log does."""
        with reading(self.path / POLICY_FOLDER / SETTINGS) as data:
            training = json.loads(data).get("training")
        if training:
            return training["steps"] > 0
        return (self.path / METRICS).exists() and len(read_text(self.path / METRICS).splitlines()) > 1

    def options(self) -> Settings:
        """Returns the options that the run has recorded."""
        self.check_format()
        stored_options(self.path)  # This refuses a file that was cut short.
        return read_config(self.path / CONFIG)

    def stored_settings(self) -> Settings:
        """Returns the recorded options, or else the request of a run stopped during start-up, or nothing."""
        if self.holds_run():
            return self.options()
        if (self.path / REQUEST).exists():
            return read_config(self.path / REQUEST) | {"address": None}
        return {}

    @contextmanager
    def requesting(self, settings: Settings) -> Iterator[None]:
        """Saves the requested settings for the slow start-up, and removes them if the block refuses them."""
        write_text(self.path / REQUEST, yaml_text(as_json(settings)))
        with removed_if_refused(self.path / REQUEST):
            yield

    def record(self, options: TrainOptions, policy: "Policy | None" = None) -> None:
        """Marks the folder as a run, with its options and first policy, and clears stale scratch files."""
        if policy and not (self.holds_run() and self.has_policy()):
            policy.save(self.path / POLICY_FOLDER)
        values = options.model_dump(mode="json")
        write_text(self.path / CONFIG, yaml_text(values))
        marker = {"format_version": FORMAT_VERSION, "rllib_parse": VERSION, "options": len(values)}
        write_text(self.path / MARKER, json.dumps(marker))
        (self.path / REQUEST).unlink(missing_ok=True)
        for leftover in [*self.path.glob(f"{SCRATCH}*"), *self.path.glob(f"*/{SCRATCH}*")]:
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()

    def task(self) -> BaseTask:
        return read_task(self.path / POLICY_FOLDER / TASK)

    def checkpoints(self) -> list[Path]:
        """Returns the checkpoints' folders, the oldest first."""
        return sorted((self.path / CHECKPOINTS).glob("step-*"))

    def checkpoint_path(self, steps: int) -> Path:
        return self.path / CHECKPOINTS / f"step-{steps:012d}"

    def save_checkpoint(self, steps: int, save: Callable[[str], object]) -> None:
        """Has `save` write this step's checkpoint atomically, unless it exists already."""
        target = self.checkpoint_path(steps)
        if not target.exists():
            with atomically(target) as scratch:
                scratch.mkdir()
                save(str(scratch.resolve()))


def is_empty(folder: Path) -> bool:
    """Returns whether a folder is missing, or holds only the lock and scratch files of a killed command."""
    return not folder.is_file() and all(path.name.startswith((LOCK, SCRATCH)) for path in folder.glob("*"))


def new_run_path() -> Path:
    """Returns a path under `runs/` that is named for the current local time, without creating it."""
    return Path("runs", time.strftime("%Y%m%d-%H%M%S"))


@contextmanager
def removed_if_refused(request_file: Path) -> Iterator[None]:
    """Deletes a saved request if the block finds it invalid. After a disk error, it is kept for --resume."""
    try:
        yield
    except InputError as error:
        if not isinstance(error, OSError):
            request_file.unlink(missing_ok=True)
        raise


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other commands out of a folder. If it is created here and stays empty, it is removed again."""
    is_new = not path.exists()
    lock = FileLock(path / LOCK, timeout=0)
    with writing(path):
        output_folder(path).mkdir(parents=True, exist_ok=True)
        with suppress(Timeout):
            lock.acquire()
    if not lock.is_locked:
        raise InputError(f"{path} is in use by another process")
    try:
        yield
    finally:
        if is_new and is_empty(path):
            shutil.rmtree(path, ignore_errors=True)
        lock.release()

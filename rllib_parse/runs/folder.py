"""A run's folder. Nothing in it names its own place, so it can be moved."""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from rllib_parse.utils.version import VERSION
from rllib_parse.utils.yaml_files import yaml_text

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy

REQUEST = "requested.yaml"  # What a run was asked for, until it has started.
LOCK = ".lock"
FINAL_RUNS = "final"  # In a sweep's folder.


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def holds_run(self) -> bool:
        return (self.path / MARKER).exists()

    def has_policy(self) -> bool:
        """A run has none while it is in its curriculum."""
        return (self.path / POLICY_FOLDER / SETTINGS).exists()

    def check_format(self) -> None:
        check_run_format(self.path)

    def check_free(self) -> None:
        if self.holds_run():
            raise InputError(
                f"{self.path} holds a run already. Continue it with --resume, or give another --out"
            )
        if not (is_empty(self.path) or (self.path / REQUEST).exists()):
            raise InputError(f"{self.path} is in use and holds no run. Give a new or empty folder as --out")

    def check_resumable(self) -> None:
        """Refuses a run that has trained but has no checkpoint, since it would start again and be lost."""
        if self.checkpoints():
            return
        # A run that was stopped before its first checkpoint has its untrained policy, and nothing more.
        if (self.path / RESULTS).exists() or (self.has_policy() and self._is_policy_trained()):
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

    def is_begun(self) -> bool:
        return self.holds_run() or (self.path / REQUEST).exists()

    def request(self) -> dict[str, Any]:
        """The options of a run that was stopped while it started."""
        return read_config(self.path / REQUEST) | {"address": None} if (self.path / REQUEST).exists() else {}

    @contextmanager
    def requesting(self, given: dict[str, Any]) -> Iterator[None]:
        """Keeps the options through the slow start, unless they prove to be at fault."""
        write_text(self.path / REQUEST, yaml_text(as_json(given)))
        try:
            yield
        except InputError as error:
            if not isinstance(error, OSError):
                (self.path / REQUEST).unlink(missing_ok=True)
            raise

    def record(self, options: TrainOptions, policy: "Policy | None" = None) -> None:
        if policy and not (self.holds_run() and self.has_policy()):
            policy.save(self.path / POLICY_FOLDER)
        write_text(self.path / CONFIG, yaml_text(values := options.model_dump(mode="json")))
        marker = {"format_version": FORMAT_VERSION, "rllib_parse": VERSION, "options": len(values)}
        write_text(self.path / MARKER, json.dumps(marker))
        (self.path / REQUEST).unlink(missing_ok=True)
        for leftover in [*self.path.glob(f"{SCRATCH}*"), *self.path.glob(f"*/{SCRATCH}*")]:
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()

    def options(self) -> dict[str, Any]:
        self.check_format()
        stored_options(self.path)  # It refuses a file that was cut short.
        return read_config(self.path / CONFIG)

    def task(self) -> BaseTask:
        return read_task(self.path / POLICY_FOLDER / TASK)

    def checkpoints(self) -> list[Path]:
        """The oldest first."""
        return sorted((self.path / CHECKPOINTS).glob("step-*"))

    def checkpoint_path(self, steps: int) -> Path:
        return self.path / CHECKPOINTS / f"step-{steps:012d}"

    def save_checkpoint(self, steps: int, save: Callable[[str], Any]) -> None:
        if not (target := self.checkpoint_path(steps)).exists():
            with atomically(target) as scratch:
                scratch.mkdir()
                save(str(scratch.resolve()))


def is_empty(folder: Path) -> bool:
    """But for what a command that was killed at once leaves."""
    return not folder.is_file() and all(one.name.startswith((LOCK, SCRATCH)) for one in folder.glob("*"))


def new_run_path() -> Path:
    return Path("runs", time.strftime("%Y%m%d-%H%M%S"))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other commands out of a folder. One that is made here and stays empty is removed again."""
    is_new, lock = not path.exists(), FileLock(path / LOCK, timeout=0)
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

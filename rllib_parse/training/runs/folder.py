"""A run's folder. Nothing in it names its own place, so it can be moved."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from rllib_parse.core.errors import InputError
from rllib_parse.core.files import atomically, reading, write_text
from rllib_parse.core.run_files import CONFIG, FORMAT_VERSION, MARKER, check_run_format
from rllib_parse.core.task import BaseTask
from rllib_parse.core.version import VERSION
from rllib_parse.models.policy import POLICY_FOLDER, SETTINGS, TASK, Policy, read_task
from rllib_parse.training.config.files import read_config
from rllib_parse.training.config.options import TrainOptions

CHECKPOINTS, LOCK = "checkpoints", ".lock"
FINAL_RUNS = "final"  # In a sweep's folder.
CHECKPOINTS_KEPT = 2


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
        if self.path.is_file() or any(path.name != LOCK for path in self.path.glob("*")):
            raise InputError(f"{self.path} is in use and holds no run. Give a new or empty folder as --out")

    def record(self, options: TrainOptions, policy: Policy | None = None) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        if policy and not self.has_policy():
            policy.save(self.path / POLICY_FOLDER)
        write_text(self.path / CONFIG, yaml.safe_dump(options.model_dump(mode="json"), sort_keys=False))
        marker = {"format_version": FORMAT_VERSION, "rllib_parse": VERSION}
        write_text(self.path / MARKER, json.dumps(marker))
        for leftover in [*self.path.glob(".partial-*"), *self.path.glob("*/.partial-*")]:
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()

    def options(self) -> dict[str, Any]:
        self.check_format()
        with reading(self.path / CONFIG) as data:
            if b"algo:" not in data:
                raise ValueError("it names no algorithm")
        return read_config(self.path / CONFIG)

    def task(self) -> BaseTask:
        return read_task(self.path / POLICY_FOLDER / TASK)

    def checkpoints(self) -> list[Path]:
        """The oldest first."""
        return sorted((self.path / CHECKPOINTS).glob("step-*"))

    def save_checkpoint(self, steps: int, save: Callable[[str], Any]) -> None:
        target = self.path / CHECKPOINTS / f"step-{steps:012d}"
        if not target.exists():
            with atomically(target) as scratch:
                scratch.mkdir()
                save(str(scratch.resolve()))
        for old in self.checkpoints()[:-CHECKPOINTS_KEPT]:
            shutil.rmtree(old.rename(old.with_name(f".partial-{old.name}")))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / LOCK, timeout=0)
        lock.acquire()
    except Timeout:
        raise InputError(f"{path} is in use by another process") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()

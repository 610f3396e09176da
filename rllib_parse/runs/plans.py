"""The plan of runs that `benchmark`, `reproduce` and `train --folds` share.

A plan is stored as plan.json in the runs' folder, so that `--resume` needs no other argument. This module
imports torch and Ray only once the folder is locked and a new plan is saved.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rllib_parse.core.run_files import BENCHMARK_RESULTS, FORMAT_VERSION, MARKER, STAGES, check_version
from rllib_parse.core.run_files import PLAN as SWEEP_FILE
from rllib_parse.runs.folder import RunFolder, is_empty, locked, removed_if_refused
from rllib_parse.runs.pickles import check_stored_options
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, reading, write_text
from rllib_parse.utils.progress import waiting
from rllib_parse.utils.types import Json, Settings

PLAN = "plan.json"


@dataclass
class Plan:
    """The runs that a folder was asked to hold."""

    command: str  # The only command that may resume it.
    arguments: Json = field(default_factory=dict)  # That command's arguments, such as `folds`.
    flags: Settings = field(default_factory=dict)  # The options of `train` that it was called with.
    runs: dict[str, Settings] = field(default_factory=dict)  # Each run's settings, by its relative path.

    def save(self, folder: Path) -> None:
        write_text(folder / PLAN, json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1))

    def train(
        self,
        folder: Path,
        select_runs: Callable[[], dict[str, Settings]],
        *,
        cpus: int | str | None,
        address: str | None,
        trust_pickle: bool,
    ) -> dict[str, str]:
        """Adds the selected runs to the plan, saves it, and trains those that are unfinished.

        A new plan is also saved before the slow imports, so that a command stopped there can be resumed. A
        stored plan is overwritten only once all the runs have been checked.

        Args:
            folder: The runs' folder, which the caller has locked.
            select_runs: Returns the settings of the runs to train, by path. It may import torch and Ray.
            cpus: The CPUs of a local Ray, for all the runs together.
            address: A Ray cluster to join.
            trust_pickle: Whether to resume from checkpoints that hold more than data.

        Returns:
            The state of each selected run: "finished", "stopped", or the last line of its error.
        """
        is_new = is_empty(folder)
        if is_new:
            self.save(folder)
        with removed_if_refused(folder / PLAN) if is_new else nullcontext():
            with waiting("Loading torch and RLlib"):
                from rllib_parse.runs.batch import pending_runs, train_pending

            selected = select_runs()
            pending = pending_runs(folder, selected, trust_pickle)
        self.runs |= selected
        self.save(folder)
        states = dict.fromkeys(selected, "finished")
        if pending:
            (folder / BENCHMARK_RESULTS).unlink(
                missing_ok=True
            )  # Any pooled results are about to be out of date.
            states |= train_pending(folder, pending, cpus, address, trust_pickle)
        return states


@contextmanager
def locked_plan_folder(out: StrPath, resume: bool) -> Iterator[Path]:
    """Locks and yields the runs' folder. Without `resume`, it must be empty."""
    folder = Path(out).expanduser().resolve()
    is_refused = not (resume or is_empty(folder))
    is_unrelated = is_refused and not (folder / PLAN).exists()  # Such a folder must get no lock file.
    with nullcontext() if is_unrelated else locked(folder):
        if is_refused:
            raise InputError(f"{out} is in use. Continue it with --resume, or give another --out")
        if resume and is_empty(folder):
            warn(f"{out} holds no runs to resume, so all of them start")
        yield folder


def load_plan(folder: Path, command: str, overrides: Settings, trust_pickle: bool) -> Plan:
    """Returns the folder's stored plan, or else a plan of the runs that it holds, if any.

    Raises `InputError` if another command began the folder, or if stored settings that `overrides` do not
    repeat could run code.
    """
    if (folder / PLAN).exists():
        plan = _read_plan(folder)
    elif (folder / SWEEP_FILE).exists():
        raise InputError(f"{folder} holds a sweep, which `{command}` cannot resume. Use `sweep --resume`")
    else:
        plan = Plan(command, runs=_runs_in(folder))
    if plan.command != command or "." in plan.runs:  # With ".", the folder is itself a single run.
        raise InputError(f"{folder} was begun by another command than `{command}`")
    if not trust_pickle:
        for settings in (plan.flags, *plan.runs.values()):
            check_stored_options(settings, overrides, folder)
    return plan


def _read_plan(folder: Path) -> Plan:
    with reading(folder / PLAN) as data:
        fields = json.loads(data)
        check_version(fields.pop("format_version"))
        plan = Plan(**fields)
        if any(not (folder / name).resolve().is_relative_to(folder) for name in plan.runs):
            raise InputError("it names a run outside its folder")
    return plan


def _runs_in(folder: Path) -> dict[str, Settings]:
    """Returns the settings of the runs under a folder, by path. A curriculum's stages do not count."""
    paths = sorted(marker.parent.relative_to(folder) for marker in folder.rglob(MARKER))
    if not (paths or is_empty(folder)):
        raise InputError(f"{folder} is in use and holds no runs. Give a new or empty folder as --out")
    return {str(path): RunFolder(folder / path).options() for path in paths if STAGES not in path.parts}

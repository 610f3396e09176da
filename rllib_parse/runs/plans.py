"""What a folder of many runs was asked to hold, so that --resume needs to be told nothing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rllib_parse.core.run_files import FORMAT_VERSION, MARKER, STAGES, check_version
from rllib_parse.core.run_files import PLAN as SWEEP_FILE
from rllib_parse.runs.folder import RunFolder, is_empty, locked
from rllib_parse.runs.pickles import check_stored_options
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, reading, write_text

PLAN = "plan.json"
PLACES = ("address", "cpus")  # They are the whole batch's, and no run's.


@dataclass
class Plan:
    command: str
    arguments: dict[str, Any] = field(default_factory=dict)  # The command's own.
    flags: dict[str, Any] = field(default_factory=dict)  # Options of `train`.
    runs: dict[str, dict[str, Any]] = field(default_factory=dict)  # Each one's options, by its folder.

    def save(self, folder: Path) -> None:
        write_text(folder / PLAN, json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1))

    @contextmanager
    def starting(self, folder: Path) -> Iterator[None]:
        """Keeps a new folder's request through the slow start, unless it proves to be at fault."""
        if is_new := is_empty(folder):
            self.save(folder)
        try:
            yield
        except InputError as error:
            if is_new and not isinstance(error, OSError):
                (folder / PLAN).unlink()
            raise


@contextmanager
def claimed(out: StrPath, resume: bool) -> Iterator[Path]:
    """The folder of the runs, locked."""
    folder = Path(out).expanduser().resolve()
    is_refused = not (resume or is_empty(folder))
    with (
        nullcontext() if is_refused and not (folder / PLAN).exists() else locked(folder)
    ):  # No stray lock file.
        if is_refused:
            raise InputError(f"{out} is in use. Continue it with --resume, or give another --out")
        if resume and is_empty(folder):
            warn(f"{out} holds no runs to resume, so all of them start")
        yield folder


def stored_plan(folder: Path, command: str, given: dict[str, Any], trust_pickle: bool) -> Plan:
    """A folder that has kept no plan is taken to want the runs that it holds."""
    if (folder / PLAN).exists():
        with reading(folder / PLAN) as data:
            fields = json.loads(data)
            check_version(fields.pop("format_version"))
            plan = Plan(**fields)
            if any(not (folder / name).resolve().is_relative_to(folder) for name in plan.runs):
                raise InputError("it names a run outside its folder")
    elif (folder / SWEEP_FILE).exists():
        raise InputError(f"{folder} holds a sweep, which `{command}` cannot resume. Use `sweep --resume`")
    else:
        begun = sorted(marker.parent.relative_to(folder) for marker in folder.rglob(MARKER))
        plan = Plan(
            command,
            runs={str(run): RunFolder(folder / run).options() for run in begun if STAGES not in run.parts},
        )
        if not (begun or is_empty(folder)):
            raise InputError(f"{folder} is in use and holds no runs. Give a new or empty folder as --out")
    if plan.command != command or "." in plan.runs:
        raise InputError(f"{folder} was begun by another command than `{command}`")
    for settings in () if trust_pickle else (plan.flags, *plan.runs.values()):
        check_stored_options(settings, given, folder)
    return plan

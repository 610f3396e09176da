"""Starts or resumes a sweep. Its folder is locked before Ray is imported."""

from pathlib import Path
from typing import Any

from rllib_parse.core.run_files import PLAN
from rllib_parse.runs.folder import is_empty, locked
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.progress import waiting


def sweep(
    config: StrPath | None = None,
    out: StrPath | None = None,
    *,
    resume: bool = False,
    trust_pickle: bool = False,
    storage: str | None = None,
    address: str | None = None,
    cpus: int | None = None,
    device: str | None = None,
    encoding: str | None = None,
    track: str | None = None,
    wait_minutes: float | None = None,
) -> dict[str, Any]:
    """Returns the ranked `trials`, the `best` settings, and the `final` runs' test results.

    The mean of those stands under the name of the family's objective, such as `regret`. The tables of the
    report are `importance`, `effects` and `best_by_compute`.

    `storage` is a shared folder or a bucket's address for the trials; the results are copied there too.
    `device`, `encoding`, `track` and `wait_minutes` override the file's, for the trials and the winner.
    With `resume`, `config` may be left out.
    """
    if out is None:
        raise InputError("a sweep needs a folder as --out")
    folder = Path(out).expanduser().resolve()
    flags = {"device": device, "encoding": encoding, "track": track, "wait_minutes": wait_minutes}
    overrides = {name: value for name, value in flags.items() if value}
    if config is None:
        if not (resume and (folder / PLAN).exists()):
            raise InputError(
                "give a sweep's file. It may be left out only to --resume a sweep that has begun"
            )
        config = folder / PLAN
    _check_folder(folder, resume)  # Someone's own folder gets no lock file.
    with locked(folder):
        _check_folder(folder, resume)
        with waiting("Loading RLlib"):
            from rllib_parse.runs.sweeps.procedure import conduct

        return conduct(config, folder, resume, trust_pickle, storage, address, cpus, overrides)


def _check_folder(folder: Path, resume: bool) -> None:
    if not (folder / PLAN).exists():
        if not is_empty(folder):
            raise InputError(f"{folder} is in use and holds no sweep. Give a new or empty folder as --out")
    elif not resume:
        raise InputError(f"{folder} holds a sweep already. Continue it with --resume, or give another --out")

"""`sweep`, which locks a sweep's folder before it imports torch and Ray to run the search."""

from pathlib import Path

from rllib_parse.core.run_files import PLAN
from rllib_parse.runs.folder import is_empty, locked
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.progress import waiting
from rllib_parse.utils.types import Results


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
) -> Results:
    """Searches settings on the validation split, then trains the winner on fresh seeds and tests it.

    Args:
        config: A YAML training configuration with search spaces. With `resume`, it may be left out.
        out: The sweep's folder, for its report, its best.yaml and the winner's runs. It is required.
        resume: Whether to continue the sweep in `out`, without repeating finished trials.
        trust_pickle: Whether `resume` may open checkpoints that hold more than data, and so can run code.
        storage: A shared folder or a bucket's URI for the trials, which a cluster needs. The results are
            copied there too.
        address: A running Ray cluster to join, or "auto".
        cpus: The CPUs that a local Ray may hand out.
        device: Overrides the file's `device`, for the trials and the winner.
        encoding: The text encoding of the sweep's file. It also overrides the file's `encoding`.
        track: Overrides the file's `track`.
        wait_minutes: Overrides how long to wait for a cluster to add a node.

    Returns:
        The ranked `trials`, the `best` settings, and the `final` runs' test results by seed. The mean of
        those is under the name of the family's objective, such as `regret`. The tables of the report are
        `importance`, `effects` and `best_by_compute`.

    Raises:
        InputError: If the file is bad, `out` is in use, or no trial gives a result.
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
    _check_folder(folder, resume)  # Before locking too, so that an unrelated folder gets no lock file.
    with locked(folder):
        _check_folder(folder, resume)
        with waiting("Loading RLlib"):
            from rllib_parse.runs.sweeps.procedure import run_sweep

        return run_sweep(
            config,
            folder,
            overrides,
            resume=resume,
            trust_pickle=trust_pickle,
            storage_uri=storage,
            address=address,
            cpus=cpus,
        )


def _check_folder(folder: Path, resume: bool) -> None:
    """Raises `InputError` unless the folder is empty, or holds a sweep that is being resumed."""
    if not (folder / PLAN).exists():
        if not is_empty(folder):
            raise InputError(f"{folder} is in use and holds no sweep. Give a new or empty folder as --out")
    elif not resume:
        raise InputError(f"{folder} holds a sweep already. Continue it with --resume, or give another --out")

"""Finds checkpoints: a run's, a Tune trial's, and the one that a path stands for."""

import json
from pathlib import Path

from rllib_parse.core.run_files import BEST_CHECKPOINT, CHECKPOINTS, COUNTERS, MARKER
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import reading


def checkpoints_in(folder: Path) -> list[Path]:
    """Returns the checkpoints of a run or a Tune trial, the oldest first."""
    of_trial = (path for path in folder.glob("checkpoint_[0-9]*") if path.is_dir())
    return sorted((folder / CHECKPOINTS).glob("step-*")) or sorted(of_trial)


def checkpoint_at(path: Path) -> Path:
    """Returns the checkpoint that `checkpoints/best` names, a Tune trial's last, or else the path."""
    if path.name == BEST_CHECKPOINT and path.parent.name == CHECKPOINTS and not path.is_dir():
        if not path.exists():
            raise InputError(f"{path}: the run has no best checkpoint, since none has been validated")
        with reading(path) as data:
            return path.with_name(Path(json.loads(data)["checkpoint"]).name)
    if not (path / MARKER).exists() and (checkpoints := checkpoints_in(path)):
        return checkpoints[-1]
    return path


def run_around(checkpoint: Path) -> Path | None:
    """Returns the run that a checkpoint belongs to, if it lies in one."""
    folder = checkpoint.absolute().parent
    return folder.parent if folder.name == CHECKPOINTS and (folder.parent / MARKER).exists() else None


def counters_of(checkpoint: Path) -> dict[str, float | None]:
    """Returns the `steps` and `seconds` of training behind a checkpoint. RLlib's own record neither."""
    if not (checkpoint / COUNTERS).exists():
        return {"steps": None, "seconds": None}
    with reading(checkpoint / COUNTERS) as data:
        counters = json.loads(data)
        return {"steps": counters["steps"], "seconds": counters["seconds"]}

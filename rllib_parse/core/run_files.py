"""Reads a trusted pickle, of this release or an older one.

Finds checkpoints: a run's, a Tune trial's, and the one that a path stands for.

The names of a run's files, and the version of their format. Older ones open through migrations.py.
"""

import io
import json
import os
import pickle
from pathlib import Path
from typing import Any

from rllib_parse import migrations
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import reading
from rllib_parse.utils.yaml_files import parse_yaml

FORMAT_VERSION = 3
MARKER, CONFIG, RESULTS, EPISODES = "run.json", "config.yaml", "results.json", "episodes.csv"
POLICY_FOLDER, SETTINGS, TASK, WEIGHTS = "policy", "policy.json", "task.json", "weights.safetensors"
TASK_WEIGHTS = "task.safetensors"  # In an export: a trained grammar's, which a run has inside its task.
PLAN, BEST, ORIGIN = "sweep.yaml", "best.yaml", "trials_path.txt"  # A sweep's.
METRICS, SENTENCES = "metrics.csv", "sentences.json"
CHECKPOINTS, BEST_CHECKPOINT = "checkpoints", "best"  # The second is a file in the first, which names one.
COUNTERS = "counters.json"  # In a checkpoint.
# RLlib's pickles in a checkpoint: the new stack's constructor, and the old stack's state.
CONSTRUCTOR = "class_and_ctor_args.pkl"
OLD_STACK_STATE, OLD_STACK_POLICY = "algorithm_state.pkl", "policies/default_policy/policy_state.pkl"
POOLED = "benchmark.json"  # The result file, in the folder of a benchmark's runs.
STAGES = "stages"  # The runs of a curriculum, in the folder of the run that they lead to.


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"format version {version} is newer than this rllib-parse reads ({FORMAT_VERSION}); upgrade it"
        )


def check_run_format(run: Path) -> None:
    with reading(run / MARKER) as data:
        check_version(json.loads(data)["format_version"])


def stored_folder_around(path: Path) -> Path | None:
    """The run, checkpoint, export or sweep that `path` lies in."""
    signs = ([MARKER, CONFIG], [SETTINGS, TASK], [f"{POLICY_FOLDER}/{SETTINGS}"], [PLAN, ORIGIN])
    for folder in path.parents:
        if any(all(os.path.isfile(folder / name) for name in names) for names in signs):
            return folder
    return None


def stored_options(run: Path) -> dict[str, Any]:
    """A stored configuration lists every option, so one that was cut short would pass for other settings."""
    with reading(run / CONFIG) as data:
        try:
            options = parse_yaml(data.decode(), "as YAML")
        except InputError as error:
            raise InputError(f"missing or damaged: {error}") from None
        length = json.loads((run / MARKER).read_bytes()).get("options", 0)
        if len(options) < length or not (options.keys() >= migrations.ALWAYS_LISTED and data.endswith(b"\n")):
            raise InputError("missing or damaged: it is cut short")
    return migrations.options(options)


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


class _MigratingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(*migrations.pickled_name(module, name))


def unpickled(path: Path) -> Any:
    """Reads a pickle whose maker is trusted."""
    with reading(path) as data:
        try:
            return _MigratingUnpickler(io.BytesIO(data)).load()
        except ModuleNotFoundError as error:
            raise InputError(f"{error}. Install its package, or put it on PYTHONPATH") from error

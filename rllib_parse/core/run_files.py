"""The layout of stored runs: the names of their files, their format's version, and how to find checkpoints.

Files in older formats are read through migrations.py.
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
from rllib_parse.utils.types import Settings
from rllib_parse.utils.yaml_files import parse_yaml

FORMAT_VERSION = 3

# In a run's folder.
MARKER = "run.json"  # Marks the folder as a run, and holds the version of its format.
CONFIG = "config.yaml"
RESULTS = "results.json"
EPISODES = "episodes.csv"
METRICS = "metrics.csv"
SENTENCES = "sentences.json"
POLICY_FOLDER = "policy"
CHECKPOINTS = "checkpoints"
BEST_CHECKPOINT = "best"  # A file in CHECKPOINTS that names one of them.
STAGES = "stages"  # The earlier runs of a curriculum.

# In a policy's folder, or an export.
SETTINGS = "policy.json"
TASK = "task.json"
WEIGHTS = "weights.safetensors"
TASK_WEIGHTS = "task.safetensors"  # A trained grammar's weights, in an export. A run has them inside TASK.

# In a checkpoint. The pickles are RLlib's: the new stack's constructor, and the old stack's state.
COUNTERS = "counters.json"
CONSTRUCTOR = "class_and_ctor_args.pkl"
OLD_STACK_STATE = "algorithm_state.pkl"
OLD_STACK_POLICY = "policies/default_policy/policy_state.pkl"

# In a sweep's folder.
PLAN = "sweep.yaml"
BEST = "best.yaml"
TRIALS_PATH = "trials_path.txt"

# In the folder of a benchmark's runs.
BENCHMARK_RESULTS = "benchmark.json"  # The result file.

# A folder that holds all the files of one of these groups is a run, an export, a checkpoint or a sweep.
_STORED_FOLDER_SIGNS = (
    [MARKER, CONFIG],
    [SETTINGS, TASK],
    [f"{POLICY_FOLDER}/{SETTINGS}"],
    [PLAN, TRIALS_PATH],
)


def check_version(version: int) -> None:
    """Raises InputError if a stored format is newer than this release can read."""
    if version > FORMAT_VERSION:
        raise InputError(
            f"format version {version} is newer than this rllib-parse reads ({FORMAT_VERSION}); upgrade it"
        )


def check_run_format(run: Path) -> None:
    """Raises InputError if a run's marker is missing or damaged, or its format is too new."""
    with reading(run / MARKER) as data:
        check_version(json.loads(data)["format_version"])


def stored_folder_containing(path: Path) -> Path | None:
    """Returns the innermost run, checkpoint, export or sweep that `path` lies in, if there is one."""
    for folder in path.parents:
        for names in _STORED_FOLDER_SIGNS:
            if all(os.path.isfile(folder / name) for name in names):
                return folder
    return None


def stored_options(run: Path) -> Settings:
    """Reads a run's configuration, migrated to today's options.

    Raises:
        InputError: If it is missing, damaged or truncated. A truncated file is still valid YAML, and the
            options that it has lost would silently take their defaults.
    """
    with reading(run / CONFIG) as data:
        try:
            options = parse_yaml(data.decode(), "as YAML")
        except InputError as error:
            raise InputError(f"missing or damaged: {error}") from None
        option_count = json.loads((run / MARKER).read_bytes()).get("options", 0)
        has_all_options = len(options) >= option_count and options.keys() >= migrations.ALWAYS_LISTED
        if not (has_all_options and data.endswith(b"\n")):
            raise InputError("missing or damaged: it is cut short")
    return migrations.options(options)


def checkpoints_in(folder: Path) -> list[Path]:
    """Returns the checkpoints of a run or a Tune trial, the oldest first."""
    trial_checkpoints = (path for path in folder.glob("checkpoint_[0-9]*") if path.is_dir())
    return sorted((folder / CHECKPOINTS).glob("step-*")) or sorted(trial_checkpoints)


def resolve_checkpoint(path: Path) -> Path:
    """Returns the checkpoint that `checkpoints/best` names, a Tune trial's last, or else the path."""
    if path.name == BEST_CHECKPOINT and path.parent.name == CHECKPOINTS and not path.is_dir():
        if not path.exists():
            raise InputError(f"{path}: the run has no best checkpoint, since none has been validated")
        with reading(path) as data:
            return path.with_name(Path(json.loads(data)["checkpoint"]).name)
    if not (path / MARKER).exists() and (checkpoints := checkpoints_in(path)):
        return checkpoints[-1]
    return path


def run_containing(checkpoint: Path) -> Path | None:
    """Returns the run that a checkpoint belongs to, if it lies in one."""
    folder = checkpoint.absolute().parent
    return folder.parent if folder.name == CHECKPOINTS and (folder.parent / MARKER).exists() else None


def checkpoint_counters(checkpoint: Path) -> dict[str, float | None]:
    """Returns the `steps` and `seconds` of training behind a checkpoint, or None if RLlib alone wrote it."""
    if not (checkpoint / COUNTERS).exists():
        return {"steps": None, "seconds": None}
    with reading(checkpoint / COUNTERS) as data:
        counters = json.loads(data)
        return {"steps": counters["steps"], "seconds": counters["seconds"]}


class _MigratingUnpickler(pickle.Unpickler):
    """Finds this package's classes under their present names."""

    def find_class(self, module: str, name: str) -> object:
        return super().find_class(*migrations.pickled_name(module, name))


def load_trusted_pickle(path: Path) -> Any:
    """Loads a pickle of this release or an older one. It can run any code, so its maker must be trusted."""
    with reading(path) as data:
        try:
            return _MigratingUnpickler(io.BytesIO(data)).load()
        except ModuleNotFoundError as error:
            raise InputError(f"{error}. Install its package, or put it on PYTHONPATH") from error

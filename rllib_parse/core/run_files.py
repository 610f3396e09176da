"""The names of a run's files, and the version of their format. Older ones open through migrations.py."""

import json
import os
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

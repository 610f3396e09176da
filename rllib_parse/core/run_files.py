"""The names of a run's files, and the version of their format. Training writes them, and analysis reads."""

import json
from pathlib import Path

from rllib_parse.core.errors import InputError
from rllib_parse.core.files import reading

FORMAT_VERSION = 1
MARKER, CONFIG, RESULTS, EPISODES = "run.json", "config.yaml", "results.json", "episodes.csv"
STAGES = "stages"  # The runs of a curriculum, in the folder of the run that they lead to.
# Options that a stored configuration may lack, with the value that it then ran under. None needs no entry.
# Each family lists its own.
SHARED_IMPLIED_OPTIONS = {"dropout": 0.0, "curriculum": [], "overlap": False, "device": "auto"}


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"format version {version} is newer than this rllib-parse reads ({FORMAT_VERSION}); upgrade it"
        )


def check_run_format(run: Path) -> None:
    with reading(run / MARKER) as data:
        check_version(json.loads(data)["format_version"])

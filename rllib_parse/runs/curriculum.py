"""Runs that begin where another left off."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rllib_parse.core.run_files import STAGES
from rllib_parse.runs.loading import open_policy
from rllib_parse.runs.options import TrainOptions, overridden
from rllib_parse.runs.resolving import learning_group, train_options
from rllib_parse.utils.errors import InputError


def with_inherited_shape(given: Mapping[str, Any]) -> dict[str, Any]:
    """With `init_from`, the model's shape is that run's unless it is given."""
    if not given.get("init_from"):
        return dict(given)
    source = open_policy(Path(given["init_from"]).expanduser()).model_options
    return {name: getattr(source, name) for name in source.shaping} | dict(given)


def stage_folder(run: Path, number: int) -> Path:
    return run / STAGES / str(number)


def stage_settings(options: TrainOptions, run: Path) -> list[dict[str, Any]]:
    """Each stage's options: the run's own with the stage's changes, begun from the stage before.

    A stage that names an algorithm starts from that algorithm's defaults, since the run's may not apply.
    """
    stages, start = [], options.init_from
    for number, changes in enumerate(options.curriculum, 1):
        if fixed := {"curriculum", "init_from", *options.shaping} & changes.keys():
            raise InputError(f"stage {number} of the curriculum sets {fixed.pop()!r}, which only the run may")
        dropped = {*learning_group(options).model_fields, "algo_options"} if "algo" in changes else set()
        settings = overridden(options.model_dump(exclude={"curriculum", "track", *dropped}), changes)
        stages.append(settings | {"init_from": start})
        try:
            train_options(stages[-1])
        except InputError as error:
            raise InputError(f"stage {number} of the curriculum: {error}") from None
        start = str(stage_folder(run, number))
    return stages

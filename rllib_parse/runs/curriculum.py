"""The settings of runs that start from another run's weights: warm starts and a curriculum's stages."""

from pathlib import Path

from rllib_parse.core.run_files import STAGES
from rllib_parse.runs.loading import open_policy
from rllib_parse.runs.options import overridden
from rllib_parse.runs.resolving import RunSpec, resolve
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Settings


def with_inherited_shape(settings: Settings) -> Settings:
    """Returns the settings, with any unset option that shapes the model taken from the `init_from` run."""
    if not settings.get("init_from"):
        return settings
    source = open_policy(Path(settings["init_from"]).expanduser()).model_options
    return {name: getattr(source, name) for name in source.shaping} | settings


def stage_folder(run: Path, number: int) -> Path:
    """Returns the path of the folder for stage `number` of a run's curriculum."""
    return run / STAGES / str(number)


def stage_settings(spec: RunSpec, run: Path) -> list[Settings]:
    """Returns each stage's settings: the run's, with the stage's changes, starting from the stage before.

    A stage that names an algorithm starts from that algorithm's defaults, since the run's may not apply.
    """
    options = spec.options
    stages = []
    init_from = options.init_from
    for number, changes in enumerate(options.curriculum, 1):
        if forbidden := {"curriculum", "init_from", *options.shaping} & changes.keys():
            raise InputError(
                f"stage {number} of the curriculum sets {forbidden.pop()!r}, which only the run may"
            )
        not_inherited = {"curriculum", "track"}
        if "algo" in changes:
            not_inherited |= {*spec.learning_group.model_fields, "algo_options"}
        settings = overridden(options.model_dump(exclude=not_inherited), changes) | {"init_from": init_from}
        try:
            resolve(settings)
        except InputError as error:
            raise InputError(f"stage {number} of the curriculum: {error}") from None
        stages.append(settings)
        init_from = str(stage_folder(run, number))
    return stages

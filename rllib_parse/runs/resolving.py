"""All the options of one run: those of every run, and of its family, its encoder and its algorithm."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Annotated, Any

from pydantic import create_model
from pydantic.fields import FieldInfo
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.family import Family
from rllib_parse.core.family_options import refuse_foreign
from rllib_parse.core.options import Options, built_in_name, combined, find_class, option, warn_of_no_effect
from rllib_parse.core.registry import family_named, reference_to
from rllib_parse.nn.building import encoder_name, for_encoder, model_options_class
from rllib_parse.rllib.algorithms.catalogue import ALGORITHMS
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.options import attribute_of
from rllib_parse.rllib.rllib_settings import unused_settings
from rllib_parse.rllib.stock import check_supported
from rllib_parse.runs.options import AgentOptions, RunOptions, TrainOptions, overridden
from rllib_parse.runs.presets import locate
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, read_text
from rllib_parse.utils.yaml_files import placed


def algorithm_named(name: str, api_stack: str = "rlmodule") -> Any:
    built_in = ALGORITHMS
    if api_stack == "modelv2":  # It loads RLlib's older stack.
        from rllib_parse.rllib.algorithms.modelv2 import MODELV2_ALGORITHMS as built_in
    check_supported(algorithm := find_class(name, built_in, Algorithm, "algorithm"))
    return algorithm


@cache
def learning_options(algorithm: Any) -> tuple[type[Options], dict[str, Any]]:
    """An algorithm's options, and their defaults as its own configuration has them."""
    config = algorithm.get_default_config()
    group = config.options_class if isinstance(config, ArrayConfig) else Options
    if algorithm not in ALGORITHMS.values():
        group = _with_matching_options(group, config)
    values = {name: getattr(config, attribute_of(group, name)) for name in group.model_fields}
    # RLlib writes "auto" for some numbers, and a schedule for others.
    return group, {
        name: None if one == "auto" or isinstance(one, list) else one for name, one in values.items()
    }


def _with_matching_options(group: type[Options], config: AlgorithmConfig) -> type[Options]:
    """An algorithm from elsewhere also takes each option of ours whose attribute its configuration has."""
    fields: dict[str, Any] = {}
    for owner in (learning_options(one)[0] for one in ALGORITHMS.values()):
        for name, field in owner.model_fields.items():
            attribute = attribute_of(owner, name)
            # Every RLlib configuration has `num_epochs`, but only one that clips can use it.
            if name not in group.model_fields and hasattr(
                config, "clip_param" if name == "epochs" else attribute
            ):
                fields.setdefault(name, _optional(field, attribute))
    return create_model(group.__name__, __base__=group, **fields)


def _optional(field: FieldInfo, attribute: str) -> tuple[Any, Any]:
    kind: Any = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    return kind | None, option(None, str(field.description), sets=attribute)


def algorithms_with(name: str) -> list[str]:
    """The built-in ones that have this option."""
    return [own for own, one in ALGORITHMS.items() if name in learning_options(one)[0].model_fields]


def _encoder_options(family: Family) -> set[str]:
    return {name for one in family.encoders() for name in model_options_class(family, one).model_fields}


def train_options(values: Mapping[str, object] = {}, /, **more: object) -> TrainOptions:
    """Validates the options of `train`. Whatever is not given gets its default."""
    given = {**values, **more}
    family = family_named(given.get("env"))
    if track := family.track_named(given.get("track")):
        given = overridden(track.defaults, given)
    named = {**family.defaults, **given}
    agent = AgentOptions.checked({name: named[name] for name in ("algo", "api_stack") if name in named})
    algorithm = algorithm_named(agent.algo, agent.api_stack)
    learning, defaults = learning_options(algorithm)

    encoder = encoder_name(family, given)
    if fixed := getattr(getattr(algorithm, "config_class", None), "fixed_encoder", None):
        if given.get("encoder") not in (None, fixed):
            warn_of_no_effect("encoder", f"with {agent.algo}")
        encoder = fixed
    group = combined(TrainOptions, learning, model_options_class(family, encoder), *family.option_groups)

    own = {}
    for name, value in for_encoder(family, encoder, given).items():
        # A family's defaults are for the algorithms that have those options.
        is_unset = value is None or (name not in group.model_fields and value == family.defaults.get(name))
        if is_unset and (name in defaults or algorithms_with(name)):
            continue
        if name not in group.model_fields and (owners := algorithms_with(name)):
            raise InputError(
                f"the option {name!r} does not apply to {agent.algo} on the {agent.api_stack} stack. "
                f"It is for {', '.join(owners)}"
            )
        own[name] = value
    if unknown := own.keys() - group.model_fields.keys():
        refuse_foreign(family, unknown, _encoder_options)
    usual = {name: value for name, value in family.defaults.items() if name in group.model_fields}
    return group.checked({**defaults, **usual, **own, "encoder": encoder})


def blaming(
    config: StrPath | None, flags: Mapping[str, Any], text: str | None = None
) -> AbstractContextManager[None]:
    """Gives a fault in the options that a file holds with that file's name and line."""
    if not config:
        return nullcontext()
    if text is not None:
        return placed(text, str(config), flags)
    path, _ = locate(config, flags)
    return placed(read_text(path, flags.get("encoding")), str(path), flags)


def resumed_settings(stored: Mapping[str, Any], given: Mapping[str, Any], place: object) -> dict[str, Any]:
    """`stored`, with the budget and the resources of `given`. Anything else that is given must agree."""
    # The run that it starts from may have moved, and matters only until the first checkpoint.
    free = {*RunOptions.model_fields, *["init_from"] * bool(stored.get("init_from"))}
    before = train_options(stored)
    meant = {name: value for name, value in given.items() if name not in free and value is not None}
    # These decide what the other options mean, so a change in them is the one to report.
    kinds = {name: built_in_name(meant[name]) for name in ("algo", "api_stack", "encoder") if name in meant}
    _require_same(before, kinds | {"env": reference_to(family_named(meant.get("env", before.env)))}, place)
    asked = train_options({**stored, **meant})
    _require_same(before, {name: value for name, value in asked if name in meant}, place)
    # The cluster that a run began on is seldom there to go back to.
    resumed = overridden({**stored, "address": None}, {name: given[name] for name in given.keys() & free})
    return resumed | ({"algo_options": _settings_in_use(before, place)} if before.algo_options else {})


def _settings_in_use(options: TrainOptions, place: object) -> dict[str, Any]:
    """Returns a stored run's `algo_options`, without any that an older release took and ignored."""
    config = algorithm_named(options.algo, options.api_stack).get_default_config()
    if not isinstance(config, ArrayConfig):
        return options.algo_options
    for name in options.algo_options.keys() & vars(config).keys():
        setattr(config, name, options.algo_options[name])
    unused = {name for name, _ in unused_settings(config, ArrayConfig())} | {"model"}
    for name in unused & options.algo_options.keys():
        warn(f"{place}: the setting {name!r} never had an effect, so training goes on without it")
    return {name: value for name, value in options.algo_options.items() if name not in unused}


def _require_same(before: TrainOptions, values: Mapping[str, object], place: object) -> None:
    for name, value in values.items():
        if value != getattr(before, name):
            raise InputError(
                f"{place} was started with {name}={getattr(before, name)!r}. On --resume only the budget and "
                "the resources may change"
            )


def learning_group(options: TrainOptions) -> type[Options]:
    return learning_options(algorithm_named(options.algo, options.api_stack))[0]


def model_part(options: TrainOptions) -> ModelOptions:
    return options.part(model_options_class(options.family, options.encoder))


def warn_of_idle_options(options: TrainOptions) -> None:
    _, defaults = learning_options(algorithm_named(options.algo, options.api_stack))
    options.warn_of_idle_options({**defaults, **options.family.defaults})

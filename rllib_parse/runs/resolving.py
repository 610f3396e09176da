"""Resolves a run's settings into a `RunSpec`, and checks the changes that a resumed run asks for.

The options that a run takes depend on its family, its encoder and its algorithm, which each declare theirs.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Annotated, Any, Self

from pydantic import create_model
from pydantic.fields import FieldInfo
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.family import Family
from rllib_parse.core.family_options import reject_foreign_options
from rllib_parse.core.metrics import Metrics
from rllib_parse.core.options import (
    Options,
    combined,
    find_class,
    normalise_class_name,
    option,
    warn_of_no_effect,
)
from rllib_parse.core.registry import family_named, reference_to
from rllib_parse.nn.building import encoder_name, model_options_class, settings_for_encoder
from rllib_parse.rllib.algorithms.catalogue import ALGORITHMS
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.options import config_attribute_of
from rllib_parse.rllib.rllib_settings import unused_settings
from rllib_parse.rllib.stock import check_supported
from rllib_parse.runs.options import AgentOptions, RunOptions, TrainOptions, overridden
from rllib_parse.runs.presets import locate
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, read_text
from rllib_parse.utils.types import Settings
from rllib_parse.utils.yaml_files import placed


@dataclass(frozen=True)
class RunSpec:
    """A run's resolved configuration: its validated options, and the classes that they name."""

    options: TrainOptions  # With the fields of the family, the encoder and the algorithm.
    algorithm_class: type[Algorithm]
    learning_group: type[Options]  # The algorithm's options.
    learning_defaults: Settings  # Their values in the algorithm's default configuration.
    model_group: type[ModelOptions]  # The family's and the encoder's options for the model.

    @classmethod
    def from_options(cls, options: TrainOptions) -> Self:
        """Builds the spec of options that have been validated already."""
        algorithm_class = algorithm_named(options.algo, options.api_stack)
        model_group = model_options_class(options.family, options.encoder)
        return cls(options, algorithm_class, *learning_options(algorithm_class), model_group)

    @cached_property
    def model_options(self) -> ModelOptions:
        return self.options.part(self.model_group)

    @property
    def metrics(self) -> Metrics:
        return self.options.family.metrics_on(self.options.track)

    def with_options(self, **changes: object) -> Self:
        """Returns a copy with some options changed. They are not validated, and must name no other class."""
        return replace(self, options=self.options.model_copy(update=changes))

    def warn_of_idle_options(self) -> None:
        """Warns of each option that differs from its default, but that the others leave with no effect."""
        self.options.warn_of_idle_options({**self.learning_defaults, **self.options.family.defaults})


def resolve(settings: Mapping[str, object]) -> RunSpec:
    """Validates a run's settings, and returns its spec. Raises `InputError` for a bad or unknown option.

    An option that is not set takes the track's default, or else the family's, or else the algorithm's.
    """
    family = family_named(settings.get("env"))
    if track := family.track_named(settings.get("track")):
        settings = overridden(track.defaults, settings)
    with_defaults = {**family.defaults, **settings}
    agent = AgentOptions.checked(
        {name: with_defaults[name] for name in ("algo", "api_stack") if name in with_defaults}
    )
    algorithm_class = algorithm_named(agent.algo, agent.api_stack)
    learning_group, learning_defaults = learning_options(algorithm_class)

    encoder = encoder_name(family, settings)
    config_class = getattr(algorithm_class, "config_class", None)
    if fixed_encoder := getattr(config_class, "fixed_encoder", None):
        if settings.get("encoder") not in (None, fixed_encoder):
            warn_of_no_effect("encoder", f"with {agent.algo}")
        encoder = fixed_encoder
    model_group = model_options_class(family, encoder)

    group = combined(TrainOptions, learning_group, model_group, *family.option_groups)
    values = _for_algorithm(
        settings_for_encoder(family, encoder, settings), group, family, agent, learning_defaults
    )
    if unknown := values.keys() - group.model_fields.keys():
        reject_foreign_options(family, unknown, _encoder_option_names)
    family_defaults = {name: value for name, value in family.defaults.items() if name in group.model_fields}
    options = group.checked({**learning_defaults, **family_defaults, **values, "encoder": encoder})
    return RunSpec(options, algorithm_class, learning_group, learning_defaults, model_group)


def train_options(values: Mapping[str, object] = {}, /, **more: object) -> TrainOptions:
    """Returns the validated options of `train`, from a mapping, keywords or both. See `resolve`."""
    return resolve({**values, **more}).options


def warn_of_idle_options(options: TrainOptions) -> None:
    """Calls `RunSpec.warn_of_idle_options`, for options from `train_options`."""
    RunSpec.from_options(options).warn_of_idle_options()


def _for_algorithm(
    settings: Settings, group: type[Options], family: Family, agent: AgentOptions, learning_defaults: Settings
) -> Settings:
    """Returns the settings without unset learning options, and refuses those of other algorithms."""
    kept = {}
    for name, value in settings.items():
        applies = name in group.model_fields
        # A family's defaults are only for the algorithms that have those options.
        is_unset = value is None or (not applies and value == family.defaults.get(name))
        if is_unset and (name in learning_defaults or _algorithms_with(name)):
            continue
        if not applies and (owners := _algorithms_with(name)):
            raise InputError(
                f"the option {name!r} does not apply to {agent.algo} on the {agent.api_stack} stack. "
                f"It is for {', '.join(owners)}"
            )
        kept[name] = value
    return kept


def _algorithms_with(option_name: str) -> list[str]:
    """Returns the names of the built-in algorithms that have this option."""
    return [
        name
        for name, algorithm_class in ALGORITHMS.items()
        if option_name in learning_options(algorithm_class)[0].model_fields
    ]


def _encoder_option_names(family: Family) -> set[str]:
    groups = (model_options_class(family, encoder) for encoder in family.encoders())
    return {name for group in groups for name in group.model_fields}


def algorithm_named(name: str, api_stack: str = "rlmodule") -> type[Algorithm]:
    """Returns the class that `--algo` names on that API stack."""
    built_in = ALGORITHMS
    if api_stack == "modelv2":  # This import loads RLlib's older stack, so only its users wait for it.
        from rllib_parse.rllib.algorithms.modelv2 import MODELV2_ALGORITHMS as built_in
    algorithm_class = find_class(name, built_in, Algorithm, "algorithm")
    check_supported(algorithm_class)
    return algorithm_class


def _read_learning_options(algorithm: type[Algorithm]) -> tuple[type[Options], Settings]:
    """Returns an algorithm's group of options, and their values in its default configuration."""
    config = algorithm.get_default_config()
    group = config.options_class if isinstance(config, ArrayConfig) else Options
    if algorithm not in ALGORITHMS.values():
        group = _with_matching_options(group, config)
    defaults = {}
    for name in group.model_fields:
        value = getattr(config, config_attribute_of(group, name))
        # RLlib writes "auto" for some numbers, and a schedule for others.
        defaults[name] = None if value == "auto" or isinstance(value, list) else value
    return group, defaults


# Cached, since building a default configuration is slow, and each algorithm must keep one group class.
learning_options: Callable[..., tuple[type[Options], Settings]] = cache(_read_learning_options)


def _with_matching_options(group: type[Options], config: AlgorithmConfig) -> type[Options]:
    """Extends an outside algorithm's options with each built-in one whose attribute its `config` has."""
    fields: Settings = {}
    for algorithm_class in ALGORITHMS.values():
        built_in_group, _ = learning_options(algorithm_class)
        for name, field in built_in_group.model_fields.items():
            attribute = config_attribute_of(built_in_group, name)
            # Every RLlib configuration has `num_epochs`, but only one that clips can use it.
            required_attribute = "clip_param" if name == "epochs" else attribute
            if name not in group.model_fields and hasattr(config, required_attribute):
                fields.setdefault(name, _optional_field(field, attribute))
    return create_model(group.__name__, __base__=group, **fields)


def _optional_field(field: FieldInfo, attribute: str) -> tuple[object, FieldInfo]:
    """Returns the annotation and the definition of a copy of `field` whose default is None."""
    annotation: Any = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    return annotation | None, option(None, str(field.description), sets=attribute)


def locating_errors(
    config: StrPath | None, flags: Settings, text: str | None = None
) -> AbstractContextManager[None]:
    """Returns a context that adds the file's name and line to an error in an option that `config` sets.

    `text` is a stored copy of the file, which is then not read.
    """
    if not config:
        return nullcontext()
    if text is not None:
        return placed(text, str(config), flags)
    path, _ = locate(config, flags)
    return placed(read_text(path, flags.get("encoding")), str(path), flags)


def resumed_settings(stored: Settings, overrides: Settings, folder: object) -> Settings:
    """Returns a stored run's settings, with the budget and the resources of `overrides`.

    Raises `InputError` if any other override differs from what the run in `folder` was started with.
    """
    changeable = set(RunOptions.model_fields)
    if stored.get("init_from"):  # That run may have moved, and matters only until the first checkpoint.
        changeable.add("init_from")
    fixed = {name: value for name, value in overrides.items() if name not in changeable and value is not None}
    original = resolve(stored)

    # These decide what the other options mean, so a change in them is the one to report.
    classes: Settings = {
        name: normalise_class_name(fixed[name]) for name in ("algo", "api_stack", "encoder") if name in fixed
    }
    classes["env"] = reference_to(family_named(fixed.get("env", original.options.env)))
    _require_unchanged(original.options, classes, folder)
    requested = train_options(stored | fixed)
    _require_unchanged(original.options, {name: value for name, value in requested if name in fixed}, folder)

    changes = {name: overrides[name] for name in overrides.keys() & changeable}
    # The cluster that a run began on is seldom there to go back to.
    resumed = overridden(stored | {"address": None}, changes)
    if original.options.algo_options:
        resumed["algo_options"] = _effective_algo_options(original, folder)
    return resumed


def _require_unchanged(original: TrainOptions, values: Mapping[str, object], folder: object) -> None:
    for name, value in values.items():
        if value != getattr(original, name):
            raise InputError(
                f"{folder} was started with {name}={getattr(original, name)!r}. On --resume only the budget "
                "and the resources may change"
            )


def _effective_algo_options(spec: RunSpec, folder: object) -> Settings:
    """Returns a stored run's `algo_options`, without any that an older release accepted and ignored."""
    algo_options = spec.options.algo_options
    config = spec.algorithm_class.get_default_config()
    if not isinstance(config, ArrayConfig):
        return algo_options
    for name in algo_options.keys() & vars(config).keys():
        setattr(config, name, algo_options[name])
    unused = {name for name, _ in unused_settings(config, ArrayConfig())} | {"model"}
    for name in unused & algo_options.keys():
        warn(f"{folder}: the setting {name!r} never had an effect, so training goes on without it")
    return {name: value for name, value in algo_options.items() if name not in unused}

"""Finds families by name, by Gymnasium id and by task class. Importing it loads none of them.

A *reference* is what `--env` takes: the name of a built-in family, the name of an entry point, or
`module:object`. Tasks and runs store it, so that a worker or a later command can load the same family.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING

import gymnasium as gym

from rllib_parse.utils.errors import InputError

if TYPE_CHECKING:
    from rllib_parse.core.family import Family
    from rllib_parse.core.protocol import PackedEnv

ENTRY_POINTS = "rllib_parse.families"  # The group in which installed packages name their families.

IDS: dict[str, Mapping[str, object]] = {}  # The built-in Gymnasium ids, with their keywords.
_built_in_loaders: dict[str, Callable[[], "Family"]] = {}  # By name.
_reference_by_id: dict[str, str] = {}
_loaded: dict[str, "Family"] = {}  # By reference.


def register(name: str, ids: Mapping[str, Mapping[str, object]], factories: str | None = None) -> None:
    """Registers a built-in family and its Gymnasium ids. The first to be registered is the default.

    Args:
        name: The family's folder under envs/. For `latent`, its family.py must define `LATENT`, and its
            environment.py `LatentEnv` and `LatentVectorEnv`.
        ids: The keywords of each id.
        factories: A module whose `make_env` and `make_vector_env` are used in place of those classes.
    """
    package = f"rllib_parse.envs.{name}"
    class_prefix = f"{package}.environment:{name.title()}"
    for env_id, keywords in ids.items():
        gym.register(
            env_id,
            f"{factories}:make_env" if factories else f"{class_prefix}Env",
            vector_entry_point=f"{factories}:make_vector_env" if factories else f"{class_prefix}VectorEnv",
            kwargs={**keywords},
        )
    _built_in_loaders[name] = lambda: getattr(import_module(f"{package}.family"), name.upper())
    IDS.update(ids)
    _reference_by_id.update(dict.fromkeys(ids, name))


def built_in_names() -> list[str]:
    """Returns the names of the built-in families, the default first."""
    return list(_built_in_loaders)


def built_in_families() -> Iterator["Family"]:
    """Yields the built-in families, loading each only when it is reached."""
    return map(family_named, _built_in_loaders)


def family_named(name: object = None) -> "Family":
    """Returns a family, loading it on first use.

    Args:
        name: A reference, a family that is a global of an importable module, or None for the default.

    Raises:
        InputError: If there is no such family, or it cannot be loaded.
    """
    if name is None:
        name = built_in_names()[0]
    elif not isinstance(name, str):
        name = _find_reference(name)
    if name not in _loaded:
        _loaded[name] = _built_in_loaders[name]() if name in _built_in_loaders else _load_external(name)
    return _loaded[name]


def reference_to(family: "Family") -> str:
    """Returns the reference by which `family_named` first loaded the family."""
    return next(reference for reference, loaded in _loaded.items() if loaded is family)


def family_of(task_class: type) -> "Family":
    """Returns the family whose `task_class` is this class, or else the nearest of its bases."""
    for base in task_class.__mro__:
        for family in _known_families():
            if getattr(family, "task_class", None) is base:
                return family_named(family)
    raise InputError(f"no family has {task_class.__name__} as its task_class")


def make_packed(env_id: str, **keywords: object) -> "PackedEnv":
    """Builds the packed environment of a Gymnasium id, as `gym.make` builds the padded one.

    Args:
        env_id: A built-in id, such as `rllib_parse/Height5-v0`, or the `env_id` of a family that has been
            imported. A `module:` prefix is ignored.
        **keywords: A `task` or the family's task options, its episode options, `split` and `step_limit`. They
            override the id's own.

    Returns:
        A `PackedEnv` with no episodes.

    Raises:
        InputError: If no family has the id, or a keyword is bad.
    """
    bare_id = str(env_id).rpartition(":")[2]
    if bare_id in IDS:
        return family_named(_reference_by_id[bare_id]).make_packed(**{**IDS[bare_id], **keywords})
    for family in _known_families():
        if getattr(family, "env_id", None) == bare_id:
            return family.make_packed(**keywords)
    raise InputError(f"{env_id!r} is not one of this package's environments: {', '.join(IDS)}")


def _known_families() -> Iterator["Family"]:
    """Yields the loaded families, then the built-in ones, and then any that a script has imported itself.

    A search that stops early therefore loads no family that it does not need.
    """
    from rllib_parse.core.family import INSTANCES

    return chain(list(_loaded.values()), built_in_families(), INSTANCES)


def _load_external(reference: str) -> "Family":
    """Imports the family of an entry point or a `module:object`, and checks that it can be used."""
    from importlib.metadata import entry_points

    from rllib_parse.core.family import Family
    from rllib_parse.core.outside_code import imported

    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    import_path = installed.get(reference, reference)
    if ":" not in import_path:
        names = " or ".join([*_built_in_loaders, *installed])
        raise InputError(f"bad value {reference!r} for 'env': give {names}, or module:object")
    family = imported(import_path, "family")
    if not isinstance(family, Family):
        raise InputError(f"{reference} is not an instance of a subclass of rllib_parse.Family")
    if missing := [name for name in ("name", "env_id", "task_class") if not hasattr(family, name)]:
        raise InputError(f"the family {reference} has no {missing[0]!r}")
    id_owner = _reference_by_id.setdefault(family.env_id, reference)
    if id_owner != reference and family_named(id_owner) is not family:
        raise InputError(f"the family {reference} has the id {family.env_id}, which belongs to {id_owner}")
    return family


def _find_reference(family: object) -> str:
    """Returns a reference to a family object: a known one, or else its name in the module of its class."""
    for reference in dict.fromkeys([*_loaded, *_built_in_loaders]):
        if family_named(reference) is family:
            return reference
    module = type(family).__module__
    for name, value in vars(sys.modules[module]).items():
        if value is family:
            return f"{module}:{name}"
    raise InputError(f"bad value {family!r} for 'env': give a family's name, or module:object")

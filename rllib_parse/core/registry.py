"""Finds families by what `--env` takes, and by their ids. Importing it loads none of them.

A *reference* is a built-in family's name, the name of an entry point, or `module:object`. Tasks and runs
store it, so that a worker or a later command can load the same family.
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

ENTRY_POINTS = "rllib_parse.families"

IDS: dict[str, Mapping[str, object]] = {}  # The built-in Gymnasium ids, with their keywords.
_built_in: dict[str, Callable[[], "Family"]] = {}
_family_by_id: dict[str, str] = {}
_loaded: dict[str, "Family"] = {}  # By reference.


def register(name: str, ids: Mapping[str, Mapping[str, object]], single: str | None = None) -> None:
    """Lists the built-in family of that folder. The first is the default.

    Its family.py has it under its name in capitals, and its environment.py has Gymnasium's two faces.
    """
    package = f"rllib_parse.envs.{name}"
    faces = f"{package}.environment:{name.title()}"
    for env_id, keywords in ids.items():
        gym.register(
            env_id, single or f"{faces}Env", vector_entry_point=f"{faces}VectorEnv", kwargs={**keywords}
        )
    _built_in[name] = lambda: getattr(import_module(f"{package}.family"), name.upper())
    IDS.update(ids)
    _family_by_id.update(dict.fromkeys(ids, name))


def built_in_names() -> list[str]:
    return list(_built_in)


def built_in_families() -> Iterator["Family"]:
    return map(family_named, _built_in)


def family_named(name: object = None) -> "Family":
    """`name` is a reference, a family that is a global of an importable module, or None for the default."""
    if name is None:
        name = built_in_names()[0]
    elif not isinstance(name, str):
        name = _reference_to_object(name)
    if name not in _loaded:
        _loaded[name] = _built_in[name]() if name in _built_in else _load_outside(name)
    return _loaded[name]


def reference_to(family: "Family") -> str:
    return next(reference for reference, one in _loaded.items() if one is family)


def family_of(task_class: type) -> "Family":
    for base in task_class.__mro__:
        for family in _known_families():
            if getattr(family, "task_class", None) is base:
                return family_named(family)
    raise InputError(f"no family has {task_class.__name__} as its task_class")


def make_packed(env_id: str, **keywords: object) -> "PackedEnv":
    """As `gym.make`, but gives the packed environment."""
    name = str(env_id).rpartition(":")[2]
    if name in IDS:
        return family_named(_family_by_id[name]).make_packed(**{**IDS[name], **keywords})
    for family in _known_families():
        if getattr(family, "env_id", None) == name:
            return family.make_packed(**keywords)
    raise InputError(f"{env_id!r} is not one of this package's environments: {', '.join(IDS)}")


def _known_families() -> Iterator["Family"]:
    """The built-in ones are loaded only if need be. The last are those that a script has imported itself."""
    from rllib_parse.core.family import INSTANCES

    return chain(list(_loaded.values()), built_in_families(), INSTANCES)


def _load_outside(reference: str) -> "Family":
    from importlib.metadata import entry_points

    from rllib_parse.core.family import Family
    from rllib_parse.core.outside_code import imported

    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    if ":" not in (place := installed.get(reference, reference)):
        names = " or ".join([*_built_in, *installed])
        raise InputError(f"bad value {reference!r} for 'env': give {names}, or module:object")
    if not isinstance(family := imported(place, "family"), Family):
        raise InputError(f"{reference} is not an instance of a subclass of rllib_parse.Family")
    if lacking := [name for name in ("name", "env_id", "task_class") if not hasattr(family, name)]:
        raise InputError(f"the family {reference} has no {lacking[0]!r}")
    if (owner := _family_by_id.setdefault(family.env_id, reference)) != reference and family_named(
        owner
    ) is not family:
        raise InputError(f"the family {reference} has the id {family.env_id}, which belongs to {owner}")
    return family


def _reference_to_object(family: object) -> str:
    for reference in dict.fromkeys([*_loaded, *_built_in]):
        if family_named(reference) is family:
            return reference
    module = type(family).__module__
    for name, value in vars(sys.modules[module]).items():
        if value is family:
            return f"{module}:{name}"
    raise InputError(f"bad value {family!r} for 'env': give a family's name, or module:object")

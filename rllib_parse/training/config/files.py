"""Reads a configuration: a user's YAML file, or a preset that ships with a family or with the package."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rllib_parse.core.errors import InputError
from rllib_parse.core.family import Family
from rllib_parse.core.files import StrPath, read_text
from rllib_parse.core.options import nearest
from rllib_parse.core.registry import built_in_families, family_named
from rllib_parse.core.yaml_files import parse_yaml, placed
from rllib_parse.training.config.options import overridden, train_options

SHARED_PRESETS = Path(__file__).parent / "presets"


def presets(family: Family) -> dict[str, Path]:
    """By name. The family's own come before the shared ones."""
    folders = filter(None, (SHARED_PRESETS, family.presets))
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}


def read_config(config: StrPath, flags: Mapping[str, object] | None = None) -> dict[str, Any]:
    """The checked contents of a file or a preset.

    A file may end in `cases`: a list of further options, each for when its `when` agrees with the `flags`.
    """
    flags = flags or {}
    path, family = _locate(config, family_named(flags.get("env")))
    text = read_text(path, str(flags.get("encoding") or "") or None)
    values = parse_yaml(text, str(path))
    with placed(text, str(path)):
        cases = values.pop("cases", None)
        train_options({"env": family} | values)
    return values if cases is None else overridden(values, _matching_case(cases, values, flags, config))


def _locate(config: StrPath, family: Family) -> tuple[Path, Family]:
    """The file, and the family that it is written for unless it says otherwise."""
    if Path(config).is_file():
        return Path(config), family
    for owner in (family, family_named()):
        if path := presets(owner).get(str(config)):
            return path, owner
    near = nearest(config, presets(family))
    raise InputError(f"{config}: no such file, nor a named configuration (the nearest is {near!r})")


def _matching_case(
    cases: object, values: dict[str, Any], flags: Mapping[str, object], config: StrPath
) -> dict[str, Any]:
    if not (
        isinstance(cases, list)
        and all(isinstance(c, dict) and isinstance(c.get("when"), dict) for c in cases)
    ):
        raise InputError(f"{config}: 'cases' must be a list, with a mapping under 'when' in each")
    asked = train_options(overridden(values, flags))
    for case in cases:
        when = case["when"]
        # A case that names no family may hold the options of this one, or of the default one.
        is_own = "env" not in when and when.keys() <= type(asked).model_fields.keys()
        wanted = train_options(overridden(values, {"env": asked.env} | when if is_own else when))
        if all(getattr(asked, name, None) == getattr(wanted, name, None) for name in when):
            return case["when"] | {name: value for name, value in case.items() if name != "when"}
    others = [one for one in built_in_families() if one is not asked.family and str(config) in presets(one)]
    offered = [*({"env": one.name} for one in others), *(case["when"] for case in cases)]
    listed = "; ".join(", ".join(f"{name}={value}" for name, value in when.items()) for when in offered)
    raise InputError(f"{config} has no case for these options. It has cases for {listed}")

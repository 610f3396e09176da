"""The named configurations, as `presets` lists and prints them.

Reads a configuration: a user's YAML file, or a preset that ships with a family or with the package.
"""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

from rllib_parse import migrations
from rllib_parse.core.family import Family
from rllib_parse.core.options import Options, combined, nearest
from rllib_parse.core.registry import built_in_families, family_named
from rllib_parse.runs.options import TrainOptions, overridden
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, read_text
from rllib_parse.utils.yaml_files import parse_yaml

SHARED_PRESETS = Path(__file__).parent / "presets"


def presets_of(family: Family) -> dict[str, Path]:
    """By full name, such as `sparse/height5/best`. The family's own hide the shared ones."""
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path
        for folder in filter(None, (SHARED_PRESETS, family.presets))
        for path in sorted(folder.rglob("*.yaml"), key=lambda one: (one.stem, len(one.parts), one))
    }


def locate(config: StrPath, flags: Mapping[str, object]) -> tuple[Path, Family]:
    """The file, and the family that it is written for unless it says otherwise."""
    family = family_named(flags.get("env"))
    if Path(config).is_file():
        return Path(config), family
    # With no --env, a name that only one family has stands for that family too.
    for owner in [family] if flags.get("env") else built_in_families():
        own = presets_of(owner)
        for folder in _folders(owner, flags):
            if path := own.get(f"{folder}{config}"):
                return path, owner
    raise InputError(
        f"{config}: no such file, nor a preset of --env {family.name} (the nearest is "
        f"{nearest(config, presets_of(family))!r}). `rllib-parse presets` lists them"
    )


def _folders(family: Family, flags: Mapping[str, object]) -> list[str]:
    """Where a preset for these flags may lie, the closest first: `sparse/height5/`, `sparse/`, and so on."""
    track = family.track_named(flags.get("track"))
    task = _known(family, {**(track.settings if track else {}), **flags})
    names = []
    for key in family.preset_keys:
        value = getattr(task, key)
        value = "+".join(value) if isinstance(value, tuple) else value
        names.append([f"{key * isinstance(value, int)}{value}/", ""] if value else [""])
    return ["".join(parts) for parts in product(*names)]


def _known(family: Family, values: Mapping[str, object]) -> Options:
    """Those of the values that can be checked without an encoder or an algorithm."""
    group = combined(TrainOptions, family.task_options, family.episode_options)
    own = {name: value for name, value in values.items() if name in group.model_fields}
    return group.checked(own | {"encoder": own.get("encoder") or "", "env": family})


def read_config(config: StrPath, flags: Mapping[str, object] = {}, text: str | None = None) -> dict[str, Any]:
    """Returns the options of a file, or of the preset that the name stands for under these flags.

    `text` is a stored copy of the file, which is then not read.
    """
    path, family = locate(config, flags) if text is None else (Path(config), family_named(flags.get("env")))
    if text is None:
        text = read_text(path, str(flags.get("encoding") or "") or None)
    values = parse_yaml(text, str(path))

    def agrees(when: Mapping[str, object]) -> bool:
        asked = overridden(values, flags)
        own, wanted = (_known(family_named(one.get("env")), one) for one in (asked, overridden(asked, when)))
        return own == wanted and all(asked.get(name) == when[name] for name in when.keys() - dict(own).keys())

    values = migrations.configuration(path, migrations.without_cases(path, values, agrees, overridden))
    return values if family is family_named(flags.get("env")) else {"env": family.name} | values


def given_options(config: StrPath | None, flags: Mapping[str, object]) -> dict[str, Any]:
    return overridden(read_config(config, flags) if config else {}, flags)


def presets(env: str | None = None) -> list[dict[str, str]]:
    """Each one's `env`, `name` and `summary`, and the track, height or corpus that it is `for`."""
    rows = []
    for number, family in enumerate([family_named(env)] if env else built_in_families()):
        for name, path in presets_of(family).items():
            if not (number and path.is_relative_to(SHARED_PRESETS)):
                first = path.read_text(encoding="utf-8").partition("\n")[0]
                summary = first.removeprefix("# ") if first.startswith("#") else ""
                rows.append(
                    {
                        "env": family.name,
                        "name": path.stem,
                        "for": name.rpartition("/")[0],
                        "summary": summary,
                    }
                )
    return rows


def preset_text(name: str, **flags: Any) -> str:
    """The file that `train NAME` reads under these flags. It names its family, for a copy's sake."""
    path, family = locate(name, flags)
    text = path.read_text(encoding="utf-8")
    return text if family is family_named() or "\nenv:" in text else f"{text}env: {family.name}\n"

"""Finds, reads and lists configurations: users' YAML files, and the presets that ship with the package."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path

from rllib_parse import migrations
from rllib_parse.core.family import Family
from rllib_parse.core.options import Options, combined, nearest
from rllib_parse.core.registry import built_in_families, family_named
from rllib_parse.runs.options import TrainOptions, overridden
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, read_text
from rllib_parse.utils.types import Settings
from rllib_parse.utils.yaml_files import parse_yaml

SHARED_PRESETS = Path(__file__).parent / "presets"


def presets_of(family: Family) -> dict[str, Path]:
    """Returns the presets by full name, such as `sparse/height5/best`. A family's override shared ones."""
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path
        for folder in filter(None, (SHARED_PRESETS, family.presets))
        for path in sorted(folder.rglob("*.yaml"), key=lambda path: (path.stem, len(path.parts), path))
    }


def locate(config: StrPath, flags: Mapping[str, object]) -> tuple[Path, Family]:
    """Returns the file that `config` stands for, and the family that it is for unless it names another."""
    family = family_named(flags.get("env"))
    if Path(config).is_file():
        return Path(config), family
    # With no --env, a name that only one family has stands for that family too.
    candidates = [family] if flags.get("env") else built_in_families()
    for candidate in candidates:
        paths = presets_of(candidate)
        for folder in _preset_folders(candidate, flags):
            if path := paths.get(f"{folder}{config}"):
                return path, candidate
    raise InputError(
        f"{config}: no such file, nor a preset of --env {family.name} (the nearest is "
        f"{nearest(config, presets_of(family))!r}). `rllib-parse presets` lists them"
    )


def _preset_folders(family: Family, flags: Mapping[str, object]) -> list[str]:
    """Returns the folders to search for a preset, most specific first: `sparse/height5/`, `sparse/`, ..."""
    track = family.track_named(flags.get("track"))
    track_settings = track.settings if track else {}
    task_options = _task_options(family, {**track_settings, **flags})
    choices = []  # For each level of folders: its name under these flags, or nothing.
    for key in family.preset_keys:
        value = getattr(task_options, key)
        if not value:
            continue
        if isinstance(value, tuple):
            value = "+".join(value)
        elif isinstance(value, int):
            value = f"{key}{value}"
        choices.append([f"{value}/", ""])
    return ["".join(parts) for parts in product(*choices)]


def _task_options(family: Family, settings: Mapping[str, object]) -> Options:
    """Validates those settings that can be checked without importing an encoder or an algorithm."""
    group = combined(TrainOptions, family.task_options, family.episode_options)
    values = {name: value for name, value in settings.items() if name in group.model_fields}
    return group.checked(values | {"encoder": values.get("encoder") or "", "env": family})


def read_config(config: StrPath, flags: Mapping[str, object] = {}, text: str | None = None) -> Settings:
    """Returns the settings of a file, or of the preset that the name stands for under these flags.

    `text` is a stored copy of the file, which is then not read.
    """
    if text is None:
        path, family = locate(config, flags)
        text = read_text(path, str(flags.get("encoding") or "") or None)
    else:
        path, family = Path(config), family_named(flags.get("env"))
    values = parse_yaml(text, str(path))

    def holds(condition: Mapping[str, object]) -> bool:
        """Returns whether the run meets the condition of a case, which older releases' files could have."""
        actual = overridden(values, flags)
        required = overridden(actual, condition)
        actual_options = _task_options(family_named(actual.get("env")), actual)
        required_options = _task_options(family_named(required.get("env")), required)
        unvalidated = condition.keys() - dict(actual_options).keys()
        return actual_options == required_options and all(
            actual.get(name) == condition[name] for name in unvalidated
        )

    values = migrations.configuration(path, migrations.resolve_cases(path, values, holds, overridden))
    return values if family is family_named(flags.get("env")) else {"env": family.name} | values


def merged_settings(config: StrPath | None, flags: Mapping[str, object]) -> Settings:
    """Returns the settings of `config`, if there is one, overridden by the flags."""
    return overridden(read_config(config, flags) if config else {}, flags)


def presets(env: str | None = None) -> list[dict[str, str]]:
    """Lists the named configurations that `train` takes.

    Args:
        env: The family whose presets to list. By default, those of all the built-in families.

    Returns:
        A row for each file, with its `env`, `name` and `summary`, and the track, height or corpus that it is
        `for`. A preset that all families share is listed once, under the first.

    Raises:
        InputError: If there is no such family.
    """
    families = [family_named(env)] if env else built_in_families()
    rows = []
    for index, family in enumerate(families):
        for full_name, path in presets_of(family).items():
            if index > 0 and path.is_relative_to(SHARED_PRESETS):
                continue
            first_line = path.read_text(encoding="utf-8").partition("\n")[0]
            summary = first_line.removeprefix("# ") if first_line.startswith("#") else ""
            folder = full_name.rpartition("/")[0]
            rows.append({"env": family.name, "name": path.stem, "for": folder, "summary": summary})
    return rows


def preset_text(name: str, **flags: object) -> str:
    """Returns the text that `train NAME` reads under these flags, with its family named so a copy works."""
    path, family = locate(name, flags)
    text = path.read_text(encoding="utf-8")
    if family is family_named() or "\nenv:" in text:
        return text
    return f"{text}env: {family.name}\n"

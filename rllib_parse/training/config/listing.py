"""The named configurations, as `presets` lists and prints them."""

from typing import Any

from rllib_parse.core.registry import built_in_families, family_named
from rllib_parse.training.config.files import SHARED_PRESETS, locate, presets_of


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

"""Simultaneous translation: a source arrives a word at a time, and an agent decides when to speak."""

from typing import TYPE_CHECKING

from rllib_parse.core import registry

if TYPE_CHECKING:
    from rllib_parse.core.family import Family

ID = "rllib_parse/Translation-v0"


def register() -> None:
    registry.register(
        "translation",
        _load,
        {ID: {}},
        f"{__name__}.environment:TranslationEnv",
        f"{__name__}.environment:TranslationVectorEnv",
    )


def _load() -> "Family":
    from rllib_parse.families.translation.family import TRANSLATION

    return TRANSLATION

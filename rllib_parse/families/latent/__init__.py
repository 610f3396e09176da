"""Latent trees: a shift-reduce parser whose only reward is how well a classifier then does."""

from typing import TYPE_CHECKING

from rllib_parse.core import registry

if TYPE_CHECKING:
    from rllib_parse.core.family import Family

ID = "rllib_parse/Latent-v0"


def register() -> None:
    registry.register(
        "latent",
        _load,
        {ID: {}},
        f"{__name__}.environment:LatentEnv",
        f"{__name__}.environment:LatentVectorEnv",
    )


def _load() -> "Family":
    from rllib_parse.families.latent.family import LATENT

    return LATENT

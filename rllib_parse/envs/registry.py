"""The environment ids. Registering them imports nothing heavy."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from rllib_parse.errors import InputError
from rllib_parse.families import CHART, DEPENDENCY

if TYPE_CHECKING:
    from rllib_parse.envs.protocol import PackedEnv

CHART_ID, DEPENDENCY_ID = CHART.env_id, DEPENDENCY.env_id
IDS: dict[str, dict[str, Any]] = {
    **{f"rllib_parse/Height{height}-v0": {"height": height} for height in range(4, 9)},
    CHART_ID: {},
    DEPENDENCY_ID: {},
}
# The single, vector and packed faces.
_FACES = dict.fromkeys(IDS, ("generate:make_env", "vector:ChartVectorEnv", "packed:PackedChartEnv")) | {
    DEPENDENCY_ID: (
        "dependency:DependencyEnv",
        "dependency:DependencyVectorEnv",
        "dependency_packed:PackedDependencyEnv",
    )
}


def _faces(env_id: str) -> list[str]:
    return [f"rllib_parse.envs.{face}" for face in _FACES[env_id]]


def register_ids() -> None:
    for env_id, keywords in IDS.items():
        single, vector, _ = _faces(env_id)
        gym.register(env_id, entry_point=single, vector_entry_point=vector, kwargs=keywords)


def make_packed(env_id: str, **keywords: Any) -> "PackedEnv":
    """As `gym.make`, but gives the packed environment."""
    name = str(env_id).removeprefix("rllib_parse:")
    if name not in IDS:
        raise InputError(f"{env_id!r} is not one of this package's environments: {', '.join(IDS)}")
    return load_env_creator(_faces(name)[2])(**(IDS[name] | keywords))  # type: ignore[return-value]

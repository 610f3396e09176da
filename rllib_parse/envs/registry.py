"""The environment ids. Registering them imports nothing heavy."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from rllib_parse.errors import InputError

if TYPE_CHECKING:
    from rllib_parse.envs.protocol import PackedEnv

CHART_ID = "rllib_parse/Chart-v0"
IDS: dict[str, dict[str, Any]] = {
    **{f"rllib_parse/Height{height}-v0": {"height": height} for height in range(4, 9)},
    CHART_ID: {},
}
_PACKED = dict.fromkeys(IDS, "rllib_parse.envs.packed:PackedChartEnv")


def register_ids() -> None:
    for env_id, keywords in IDS.items():
        gym.register(
            env_id,
            entry_point="rllib_parse.envs.generate:make_env",
            vector_entry_point="rllib_parse.envs.vector:ChartVectorEnv",
            kwargs=keywords,
        )


def make_packed(env_id: str, **keywords: Any) -> "PackedEnv":
    """As `gym.make`, but gives the packed environment."""
    name = str(env_id).removeprefix("rllib_parse:")
    if name not in IDS:
        raise InputError(f"{env_id!r} is not one of this package's environments: {', '.join(IDS)}")
    return load_env_creator(_PACKED[name])(**(IDS[name] | keywords))  # type: ignore[return-value]

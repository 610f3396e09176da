"""The built-in families. Each is a folder with the same main files, and none imports another."""

from rllib_parse.core.registry import register
from rllib_parse.envs.chart.tracks import TRACKS

CHART_IDS = {
    **{f"rllib_parse/Height{height}-v0": {"height": height} for height in range(4, 9)},
    "rllib_parse/Chart-v0": {},
    **{track.env_id: track.settings for track in TRACKS.values()},
}


def register_built_in() -> None:
    register("chart", CHART_IDS, single="rllib_parse.envs.chart.generate:make_env")
    for name in ("agenda", "dependency", "latent", "translation"):
        register(name, {f"rllib_parse/{name.title()}-v0": {}})

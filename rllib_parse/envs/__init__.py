"""The built-in families of environments, and their Gymnasium ids.

Each family is a folder with the same main files, and none imports another: family.py has the `Family`,
packed.py the packed environment, and environment.py the Gymnasium classes.
"""

from rllib_parse.core.registry import register
from rllib_parse.envs.chart.tracks import TRACKS

# The keywords of each of the chart family's ids.
CHART_IDS = {
    **{f"rllib_parse/Height{height}-v0": {"height": height} for height in range(4, 9)},
    "rllib_parse/Chart-v0": {},
    **{track.env_id: track.settings for track in TRACKS.values()},
}


def register_built_in() -> None:
    """Registers the built-in families and their ids, without loading them. `chart` is the default."""
    register("chart", CHART_IDS, factories="rllib_parse.envs.chart.generate")
    for name in ("agenda", "dependency", "latent", "translation"):
        register(name, {f"rllib_parse/{name.title()}-v0": {}})

"""Left-corner chart parsing: an agent reads a sentence word by word, and scans, predicts and completes."""

from typing import TYPE_CHECKING

from rllib_parse.core import registry
from rllib_parse.families.chart.tracks import TRACKS

if TYPE_CHECKING:
    from rllib_parse.core.family import Family

IDS = {
    **{f"rllib_parse/Height{height}-v0": {"height": height} for height in range(4, 9)},
    "rllib_parse/Chart-v0": {},
    **{track.env_id: dict(track.settings) for track in TRACKS.values()},
}
AGENDA_ID = "rllib_parse/Agenda-v0"


def register() -> None:
    registry.register(
        "chart", _load, IDS, f"{__name__}.env.generate:make_env", f"{__name__}.env.environment:ChartVectorEnv"
    )
    registry.register(
        "agenda",
        _load_agenda,
        {AGENDA_ID: {}},
        f"{__name__}.searcher.environment:AgendaEnv",
        f"{__name__}.searcher.environment:AgendaVectorEnv",
    )


def _load() -> "Family":
    from rllib_parse.families.chart.family import CHART

    return CHART


def _load_agenda() -> "Family":
    from rllib_parse.families.chart.searcher.family import AGENDA

    return AGENDA

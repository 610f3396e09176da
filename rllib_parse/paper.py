"""The paper's experiment: its 15 chart agents, at two heights and on four seeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rllib_parse.core.errors import InputError, warn
from rllib_parse.core.files import StrPath
from rllib_parse.core.options import nearest
from rllib_parse.core.progress import waiting
from rllib_parse.training.config.files import read_config
from rllib_parse.training.config.options import overridden
from rllib_parse.training.runs.folder import is_empty, locked

PAPER_ENCODERS = ("rnn", "gru", "lstm", "birnn", "bigru", "bilstm", "attention")
AGENTS = ("tabular", *(f"{learner}-{encoder}" for learner in ("dqn", "ac") for encoder in PAPER_ENCODERS))
PAPER_EPISODES = {4: 15_000}
LATER_EPISODES = 5_000
# What `reproduce` decides itself.
SET_FOR_EACH_RUN = (
    *("env", "labels", "algo", "encoder", "height", "seed", "split_seed"),
    *("address", "env_runners", "learners", "overlap", "max_lag"),
)


def reproduce(
    out: StrPath,
    *,
    agents: Sequence[str] = AGENTS,
    heights: Sequence[int] = (4, 5),
    seeds: Sequence[int] = (0, 1, 2, 3),
    resume: bool = False,
    **flags: Any,
) -> dict[str, str]:
    """Returns each run's state, "finished" or its error. The keywords override the paper's settings."""
    folder = Path(out).expanduser().resolve()
    if not resume and not is_empty(folder):
        raise InputError(f"{out} is in use. Continue it, or add to it, with --resume")
    plan = {
        f"height{height}/{agent}/seed{seed}": _settings(agent, height, seed, flags)
        for seed in seeds
        for height in heights
        for agent in agents
    }
    with locked(folder):
        if resume and is_empty(folder):
            warn(f"{out} holds no runs to resume, so all of them start")
        with waiting("Loading torch"):
            from rllib_parse.training.sweeps.batch import train_all

        return train_all(folder, plan, flags.get("cpus"))


def _settings(agent: str, height: int, seed: int, flags: dict[str, Any]) -> dict[str, Any]:
    if agent not in AGENTS:
        raise InputError(f"unknown agent {agent!r}; the nearest is {nearest(agent, AGENTS)!r}")
    if clashes := [name for name in SET_FOR_EACH_RUN if name in flags]:
        raise InputError(
            f"{clashes[0]!r} is set for each run: choose runs with --agents, --heights and --seeds"
        )
    learner, _, encoder = agent.partition("-")
    paper = {"height": height, "seed": seed, "split_seed": seed, "shares": "90/0/10", "validations": 0}
    paper["episodes"] = PAPER_EPISODES.get(height, LATER_EPISODES)
    settings = overridden(read_config(f"paper-{learner}") | paper, flags)
    return settings | ({"encoder": encoder} if encoder else {"vectors": None})

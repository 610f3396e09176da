"""The paper's experiment: its 15 chart agents, at two heights and on four seeds."""

from collections.abc import Sequence
from typing import Any

from rllib_parse.core.options import nearest
from rllib_parse.runs.options import as_json, overridden
from rllib_parse.runs.plans import PLAN, Plan, claimed, stored_plan
from rllib_parse.runs.presets import read_config
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.progress import waiting

PAPER_ENCODERS = ("rnn", "gru", "lstm", "birnn", "bigru", "bilstm", "attention")
AGENTS = ("tabular", *(f"{learner}-{encoder}" for learner in ("dqn", "ac") for encoder in PAPER_ENCODERS))
PAPER_EPISODES = {4: 15_000}
LATER_EPISODES = 5_000
# What `reproduce` decides itself.
SET_FOR_EACH_RUN = (
    *("env", "algo", "encoder", "height", "seed", "split_seed"),
    *("workers", "env_runners", "learners", "overlap", "max_lag"),
)


def reproduce(
    out: StrPath,
    *,
    agents: Sequence[str] | None = None,
    heights: Sequence[int] | None = None,
    seeds: Sequence[int] | None = None,
    resume: bool = False,
    trust_pickle: bool = False,
    **flags: Any,
) -> dict[str, str]:
    """Returns each run's state, "finished" or its error. The keywords override the paper's settings.

    By default it trains all the agents, at heights 4 and 5 and on four seeds. With `resume`, the default is
    whatever the folder was asked for.
    """
    cpus, address = flags.pop("cpus", None), flags.pop("address", None)
    flags = as_json(flags)
    asked = {
        f"height{height}/{agent}/seed{seed}": _settings(agent, height, seed, flags)
        for seed in seeds or range(4)
        for height in heights or (4, 5)
        for agent in agents or AGENTS
    }
    with claimed(out, resume) as folder:
        plan = stored_plan(folder, "reproduce", flags, trust_pickle)
        if plan.runs and not (agents or heights or seeds) and (not flags or (folder / PLAN).exists()):
            asked = dict(plan.runs)
        earlier = dict(plan.runs)
        with Plan("reproduce", runs=asked).starting(folder):
            with waiting("Loading torch and RLlib"):
                from rllib_parse.runs.batch import pending_runs, train_all
                from rllib_parse.runs.resolving import resumed_settings

            for name in asked.keys() & earlier.keys():
                own = {
                    key: value for key, value in flags.items() if key != "vectors" or "/tabular/" not in name
                }
                asked[name] = resumed_settings(earlier[name], own, folder / name)
            pending = pending_runs(folder, asked, trust_pickle)
        Plan("reproduce", runs=earlier | asked).save(folder)
        return dict.fromkeys(asked, "finished") | train_all(folder, pending, cpus, address, trust_pickle)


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

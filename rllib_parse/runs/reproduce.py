"""`reproduce`: trains the paper's 15 chart agents, at two heights and on four seeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rllib_parse.core.options import nearest
from rllib_parse.runs.options import as_json, overridden
from rllib_parse.runs.plans import PLAN, load_plan, locked_plan_folder
from rllib_parse.runs.presets import read_config
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.types import Settings

PAPER_ENCODERS = ("rnn", "gru", "lstm", "birnn", "bigru", "bilstm", "attention")
AGENTS = ("tabular", *(f"{learner}-{encoder}" for learner in ("dqn", "ac") for encoder in PAPER_ENCODERS))
EPISODES_BY_HEIGHT = {4: 15_000}
EPISODES_AT_OTHER_HEIGHTS = 5_000
# The options that `reproduce` decides itself, and so refuses as flags.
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
    """Trains the paper's agents with the paper's settings, as Tune trials.

    Args:
        out: The folder of all the runs. Each is in a subfolder such as `height4/dqn-gru/seed0`.
        agents: Names such as "tabular", "dqn-gru" and "ac-bilstm". By default, all 15.
        heights: The heights of the trees. By default, 4 and 5.
        seeds: Each is both a training seed and the seed of a 90/10 split. By default, 0 to 3.
        resume: Whether to train only what `out` lacks. With no agents, heights or seeds, the runs are then
            those that the folder was asked for.
        trust_pickle: Whether `resume` may open checkpoints that hold more than data, and so can run code.
        **flags: Options of `train`, which override the paper's settings. `cpus` and `address` apply to all
            the runs together.

    Returns:
        Each run's state by its subfolder: "finished", "stopped", or the last line of its error.

    Raises:
        InputError: If an agent is unknown, an option is bad or is set for each run, or `out` is in use.
    """
    cpus, address = flags.pop("cpus", None), flags.pop("address", None)
    flags = as_json(flags)
    requested = {
        f"height{height}/{agent}/seed{seed}": _paper_settings(agent, height, seed, flags)
        for seed in seeds or range(4)
        for height in heights or (4, 5)
        for agent in agents or AGENTS
    }
    with locked_plan_folder(out, resume) as folder:
        plan = load_plan(folder, "reproduce", flags, trust_pickle)
        stored = plan.runs
        selects_runs = agents or heights or seeds
        # In a folder with runs but no plan, flags are taken to repeat the command that began it.
        if stored and not selects_runs and (not flags or (folder / PLAN).exists()):
            requested = stored
        plan.runs = stored | requested
        return plan.train(
            folder,
            lambda: requested | _resumed_runs(stored, requested, flags, folder),
            cpus=cpus,
            address=address,
            trust_pickle=trust_pickle,
        )


def _paper_settings(agent: str, height: int, seed: int, flags: Settings) -> Settings:
    """Returns the paper's settings for one run, overridden by `flags`."""
    if agent not in AGENTS:
        raise InputError(f"unknown agent {agent!r}; the nearest is {nearest(agent, AGENTS)!r}")
    if clashes := [name for name in SET_FOR_EACH_RUN if name in flags]:
        raise InputError(
            f"{clashes[0]!r} is set for each run: choose runs with --agents, --heights and --seeds"
        )
    learner, _, encoder = agent.partition("-")
    protocol = {
        "height": height,
        "seed": seed,
        "split_seed": seed,
        "shares": "90/0/10",
        "validations": 0,
        "episodes": EPISODES_BY_HEIGHT.get(height, EPISODES_AT_OTHER_HEIGHTS),
    }
    settings = overridden(read_config(f"paper-{learner}") | protocol, flags)
    if encoder:
        return settings | {"encoder": encoder}
    return settings | {"vectors": None}  # The tabular agent reads no word vectors.


def _resumed_runs(
    stored: dict[str, Settings], requested: dict[str, Settings], flags: Settings, folder: Path
) -> dict[str, Settings]:
    """Returns the settings that the requested runs resume with, for those that are stored already."""
    from rllib_parse.runs.resolving import resumed_settings

    tabular_flags = {name: value for name, value in flags.items() if name != "vectors"}
    return {
        name: resumed_settings(stored[name], tabular_flags if "/tabular/" in name else flags, folder / name)
        for name in requested
        if name in stored
    }

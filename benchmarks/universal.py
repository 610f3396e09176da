"""Prints the tables of docs/grammars.md: an agent's test efficiency, beside the baselines'.

python -m benchmarks.universal [RUN]
"""

import sys
import warnings
from functools import partial
from itertools import product
from typing import cast

import numpy as np

import rllib_parse
from rllib_parse.core.play import PlayerMaker, play
from rllib_parse.envs.chart import baselines
from rllib_parse.envs.chart.levels.tiers import TIERS
from rllib_parse.evaluation.agents import transfer_to_task
from rllib_parse.evaluation.intervals import mean_over_runs
from rllib_parse.utils import tables
from rllib_parse.utils.types import Settings

SENTENCES = 100  # The first of each test split.


def row(run: str, task: Settings, filters: list[str], **rules: str) -> dict[str, str]:
    """Compares a run's agent on a task with best-first search, and with the named left-corner filters."""
    policy = transfer_to_task(rllib_parse.load_task(**task), rllib_parse.load_policy(run))
    env = cast(baselines.PackedChartEnv, policy.make_env(**rules))
    makers: dict[str, PlayerMaker] = {"agent": policy.player, "best-first": baselines.best_first}
    makers |= {name: partial(baselines.textbook, kind=baselines.FILTERS[name]) for name in filters}
    played = {name: play(env, maker, env.examples[:SENTENCES]) for name, maker in makers.items()}
    scores = {
        name: np.array([episode["efficiency"] for episode in episodes]) for name, episodes in played.items()
    }
    lead = mean_over_runs([scores["agent"] - scores["best-first"]])
    return {
        "The agent": "{:.3f} ({:.3f} to {:.3f})".format(*mean_over_runs([scores.pop("agent")])),
        "Its lead": "{:+.3f} ({:+.3f} to {:+.3f})".format(*lead),
        **{name: f"{efficiencies.mean():.3f}" for name, efficiencies in scores.items()},
        "The agent's lag": f"{np.mean([episode['lag'] for episode in played['agent']]):.1f}",
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    agent = sys.argv[1] if len(sys.argv) > 1 else "universal"
    tiers = [
        {"Tier": tier, "Reading": reading} | row(agent, {"tier": tier}, [], split="test", reading=reading)
        for reading, tier in product(("free", "self-paced"), TIERS)
    ]
    print(tables.markdown(tiers), flush=True)
    treebanks = [
        {"Corpus": corpus, "Height": str(height)}
        | row(agent, {"corpus": corpus, "height": height}, ["fitted"], split="test")
        for corpus, height in product(("open", "craft"), range(5, 9))
    ]
    print(tables.markdown(treebanks))

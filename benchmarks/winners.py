"""A sweep's winner against the paper's settings with the same encoder, at equal steps and at equal time.

python -m benchmarks.winners dqn runs/winners
"""

import argparse
from pathlib import Path
from statistics import fmean

import rllib_parse
from rllib_parse.training.config.files import read_config

PAPER = {"dqn": "paper-dqn", "ppo": "paper-ac", "a2c": "paper-ac"}
SEEDS = (1, 2, 3)  # The sweeps searched with seed 0.

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("algo", choices=PAPER)
parser.add_argument("out", type=Path)
arguments = parser.parse_args()
winner, paper = f"tuned-{arguments.algo}", PAPER[arguments.algo]
tuned = read_config(winner)


def run(name: str, config: str, **options: object) -> float:
    """Trains on each seed, prints the row, and returns the mean training time."""
    folder = arguments.out / arguments.algo / name
    options |= {key: tuned[key] for key in ("corpus", "height", "encoder")} | {"validations": 0}
    runs = [
        rllib_parse.train(config, out=folder / str(seed), resume=True, seed=seed, **options) for seed in SEEDS
    ]
    steps, seconds = (fmean(one["training"][key] for one in runs) for key in ("steps", "seconds"))
    row = rllib_parse.report(folder, folder / "report")[0]
    regret = "{test_regret:.1f} ({test_regret_low:.1f} to {test_regret_high:.1f})".format_map(row)
    print(
        f"| `{config}`, {name} | {tuned['encoder']} | {steps:,.0f} | {seconds:.0f} | {regret} |", flush=True
    )
    return seconds


with rllib_parse.local_ray():
    winners_seconds = run("winner", winner)
    run("equal time", paper, minutes=winners_seconds / 60)
    run("equal steps", paper, steps=tuned["steps"])

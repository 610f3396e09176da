"""Draws the plot of docs/grammars.md: test against training efficiency, by the number of training levels.

python -m benchmarks.levels runs/levels
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor, nn

import rllib_parse
from rllib_parse.envs.chart.encoders.merit import MeritModel
from rllib_parse.evaluation.agents import play_policy
from rllib_parse.evaluation.intervals import mean_over_runs
from rllib_parse.runs.folder import RunFolder

LEVELS, STEPS, ROWS = (10, 100, 1000, None), 100_000, 4099
AGENTS = {"merit": "merit", "merit, with weights for symbols": "benchmarks.levels:WithSymbols"}
PLOT = Path(__file__).parents[1] / "docs/images/levels.png"


class WithSymbols(MeritModel):
    """It also learns a vector for each dotted rule, by the numbers of the rule and of its left side."""

    is_portable = False

    def __init__(self, grammar: Any, options: Any) -> None:
        super().__init__(grammar, options)
        self.items = nn.Embedding(ROWS, options.hidden_size)
        nn.init.normal_(self.items.weight, std=0.1)

    def listed_vectors(self, batch: rllib_parse.Packed[Tensor], inputs: dict[str, Tensor]) -> Tensor:
        rule, dot, lhs = (batch.candidates[name][inputs["rows"]] for name in ("rule", "dot", "symbol"))
        return super().listed_vectors(batch, inputs) + self.items(((rule * 8 + dot) * 64 + lhs) % ROWS)


def measured(encoder: str, levels: int | None, out: Path) -> list[tuple[float, float, float]]:
    """The efficiency and its interval, on sentences of the training grammars and of the test ones."""
    run = out / f"{encoder.rpartition(':')[2]}-{levels}"
    settings = {"track": "grammars", "levels": levels, "steps": STEPS, "validations": 0, "encoder": encoder}
    rllib_parse.train("best", out=run, resume=RunFolder(run).is_begun(), **settings)
    policy = rllib_parse.load_policy(run)
    envs = (
        policy.make_env(task=policy.task.sampled(split, None), split=split) for split in ("train", "test")
    )
    return [
        mean_over_runs([np.array([one["efficiency"] for one in play_policy(policy, env)])]) for env in envs
    ]


def draw(found: dict[str, np.ndarray]) -> None:
    """Each array is [levels, train or test, mean or low or high]."""
    figure = Figure(figsize=(8, 3), layout="constrained")
    for axes, (agent, figures) in zip(figure.subplots(1, 2, sharey=True), found.items(), strict=True):
        for split, (mean, low, high) in zip(("training", "test"), figures.transpose(1, 2, 0), strict=True):
            axes.plot(
                [f"{levels:,}" if levels else "unlimited" for levels in LEVELS],
                mean,
                "o-",
                label=f"{split} grammars",
            )
            axes.fill_between(range(len(LEVELS)), low, high, alpha=0.15, lw=0)
        axes.set(title=agent, xlabel="Training levels", ylabel="Efficiency")
        axes.label_outer()
    axes.legend()
    figure.savefig(PLOT, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    warnings.simplefilter("ignore")
    with rllib_parse.local_ray():
        found = {
            name: np.array([measured(one, levels, out) for levels in LEVELS]) for name, one in AGENTS.items()
        }
    for name, figures in found.items():
        print(name, figures.round(3).tolist())
    draw(found)

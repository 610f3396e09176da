"""Trains the rows of "What helps" in docs/chart.md on three seeds, and prints their table.

python -m benchmarks.ablations runs/ablations
"""

import argparse
from pathlib import Path
from typing import Any

import rllib_parse
from rllib_parse.evaluation.result_files import build_result, pooled_figures, read_finished_run
from rllib_parse.runs.folder import RunFolder
from rllib_parse.utils import tables

SEEDS = (1, 2, 3)
GROUPS = ["wanted", "lookahead", "known"]
DAGGER = {"algo": "dagger", "dropout": 0.2, "cost_loss": "logistic", "average_fraction": 0.3, "steps": 40_000}
ROWS: dict[str, dict[str, Any]] = {
    "The defaults: DQN with boundary": {},
    "DQN with gru": {"encoder": "gru"},
    "DAgger with boundary": DAGGER,
    "The same without lookahead": DAGGER | {"without_cues": ["lookahead"]},
    "The same without any cues": DAGGER | {"without_cues": GROUPS},
}


def measured(name: str, out: Path) -> dict[str, Any]:
    """Trains what is not trained yet."""
    runs = [out / "-".join(name.replace(":", "").lower().split()) / f"seed{seed}" for seed in SEEDS]
    for seed, run in zip(SEEDS, runs, strict=True):
        task = {"corpus": "open", "height": 5, "validations": 0}
        rllib_parse.train(out=run, resume=RunFolder(run).is_begun(), seed=seed, **task, **ROWS[name])
    found = pooled_figures(build_result(name, list(map(read_finished_run, runs))))
    return {
        "Agent": name,
        "Steps": f"{round(found['training']['steps'], -3):,.0f}",
        "Regret": f"{found['regret']:.1f} ({found['low']:.1f} to {found['high']:.1f})",
        "Median": f"{found['regret_median']:.2f}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    with rllib_parse.local_ray():
        print(tables.markdown([measured(name, out) for name in ROWS]))

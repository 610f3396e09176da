"""Checks that training works on this machine's GPU, and measures its speed.

make gpu-check

The checks use the sample corpus. The speeds are on `open`, which is downloaded if it is missing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import torch

import rllib_parse
from benchmarks.common import HEADER
from benchmarks.cores import speed_rows
from rllib_parse.utils.types import Results, Settings

SMALL_RL_RUN = {"hidden_size": 32, "lr": 0.005, "steps": 20_000}
# The keywords of `rllib_parse.train` for each run that is checked, by its label in the table.
RUNS: dict[str, Settings] = {
    "DQN, GRU": {"algo": "dqn", "encoder": "gru", **SMALL_RL_RUN},
    "A2C, LSTM": {"algo": "a2c", "encoder": "lstm", **SMALL_RL_RUN},
    "PPO, attention": {"algo": "ppo", "encoder": "attention", **SMALL_RL_RUN},
    "DAgger, boundary": {"config": "best", "height": 4, "steps": 10_000},
    "LOLS, two-way RNN": {"algo": "lols", "encoder": "birnn", "hidden_size": 32, "steps": 4000},
    "PPO, overlapped, remote learner": {
        "algo": "ppo",
        "overlap": True,
        "env_runners": 1,
        "learners": 1,
        **SMALL_RL_RUN,
    },
    "PPO, a worker for each GPU": {
        "algo": "ppo",
        "workers": max(1, torch.cuda.device_count()),
        **SMALL_RL_RUN,
    },
    "DAgger, dependency": {"config": "best", "env": "dependency", "steps": 30_000},
}


def check_run(label: str, device: str, folder: Path) -> bool:
    """Trains one of `RUNS` into `folder`, prints its row of the table, and returns whether it passed.

    It passes if it learned on `device`, and its test regret is under half the random policy's. The saved
    policy must do as well in a process that sees no GPU.
    """
    iterations: list[Results] = []
    results = rllib_parse.train(
        out=folder, device=device, validations=0, watcher=iterations.append, **RUNS[label]
    )
    command = [sys.executable, "-m", "rllib_parse", "evaluate", folder, "--json"]
    cpu_results = json.loads(subprocess.check_output(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}))

    used_device = iterations[-1]["device"]
    agent_regrets = results["regret"], cpu_results["regret"]
    random_regret = results["baselines"]["random"]["regret"]
    passed = max(agent_regrets) < random_regret / 2 and used_device.startswith(device)
    regret_cells = [f"{regret:.2f}" for regret in (*agent_regrets, random_regret)]
    cells = [label, used_device, *regret_cells, "ok" if passed else "FAILED"]
    print(f"| {' | '.join(cells)} |", flush=True)
    return passed


def check(device: str) -> bool:
    """Checks all of `RUNS`, and then prints the speeds. Returns whether every run passed."""
    with rllib_parse.local_ray(), tempfile.TemporaryDirectory() as folder:
        print("| Learner | Device | Test regret | On a CPU | Random | |\n|---|---|---|---|---|---|")
        passed = [check_run(label, device, Path(folder, str(number))) for number, label in enumerate(RUNS)]
        print(f"\n{HEADER}")
        for row in speed_rows(torch.cuda.device_count() if device == "cuda" else 0):
            print(row.markdown(), flush=True)
    return all(passed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda", help="With cpu, the same check runs with no GPU."
    )
    warnings.simplefilter("ignore")
    try:
        sys.exit(not check(parser.parse_args().device))
    except rllib_parse.InputError as error:
        sys.exit(str(error))

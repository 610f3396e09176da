"""A ModelV2 on our engine, against the same class on RLlib's older stack."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import rllib_parse
from benchmarks.common import Row
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.resolving import train_options
from rllib_parse.utils.types import Settings

SEEDS = (0, 1, 2)
EXAMPLE = "chart_model:ChartModel"
MODELS = {"rllib_parse:GRUModelV2": {"steps": 40_960, "hidden_size": 128}, EXAMPLE: {"steps": 10_240}}


class Run(NamedTuple):
    rate: float  # Steps a second, without start-up and validation.
    regret: float  # On the validation split, at the end.


def _run(corpus: str, **settings: object) -> Run:
    """Trains at height 5, and returns the speed and the final regret."""
    options = train_options(validations=0, **settings)
    algorithm = algorithm_config(options, rllib_parse.load_task(corpus, height=5)).build_algo()
    started = time.perf_counter()
    while algorithm.progress < 1:
        algorithm.train()
    rate = algorithm.counters.steps / (time.perf_counter() - started)
    regret = algorithm.validate()["validation_regret"]
    algorithm.stop()
    return Run(rate, regret)


def _row(what: str, ours: list[Run], baseline_name: str, baseline: list[Run], reach: str) -> Row:
    """Compares two lists of runs that are paired by seed."""

    def spread(values: list[float]) -> str:
        return f"{fmean(values):.1f} ({min(values):.1f} to {max(values):.1f})"

    ratios = [first.rate / second.rate for first, second in zip(ours, baseline, strict=True)]
    our_regret, their_regret = (spread([run.regret for run in runs]) for runs in (ours, baseline))
    our_rate, their_rate = (fmean(run.rate for run in runs) for runs in (ours, baseline))
    note = f"ratio by seed {spread(ratios)}; regret {our_regret} against {their_regret}"
    return Row(what, our_rate, baseline_name, their_rate, "steps/s", reach, note)


def _matched_settings(algo: str, steps: int) -> tuple[Settings, Settings]:
    """Returns settings for our engine and for the older stack, with which they make the same updates."""
    ours: Settings = {"final_lr_fraction": 1}
    older: Settings = {"compress_observations": False}  # That would save it memory, and cost it time.
    if algo == "dqn":
        ours |= {"batch_size": 64, "learning_starts": 500, "exploration_fraction": 5000 / steps}
    if algo == "ppo":
        older |= {"minibatch_size": 256}
    return ours, {"api_stack": "modelv2", "algo_options": older}


def against_the_older_stack(corpus: str) -> Iterator[Row]:
    """Trains each model with each algorithm on both stacks, which take turns seed by seed."""
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    with rllib_parse.local_ray():
        for encoder, settings in MODELS.items():
            run = partial(_run, corpus, encoder=encoder, **settings)
            run(algo="a2c", steps=512)  # Loads the compiled code.
            for algo in ("dqn", "a2c", "ppo"):
                ours, older = [], []
                our_settings, older_settings = _matched_settings(algo, settings["steps"])
                for seed in SEEDS:
                    ours.append(run(algo=algo, seed=seed, **our_settings))
                    older.append(run(algo=algo, seed=seed, **older_settings))
                yield _row(f"{algo.upper()}, {encoder.partition(':')[2]}", ours, "older stack", older, "8x")
        trimmed, padded = (
            [
                _run(corpus, steps=2048, algo="a2c", encoder=EXAMPLE, padding=padding, seed=seed)
                for seed in SEEDS
            ]
            for padding in ("batch", "capacity")
        )
        yield _row("A2C, ChartModel, padded to the batch", trimmed, "padded to capacity", padded, "")

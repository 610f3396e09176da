"""Finds saved runs, measures them, and groups those that differ only in their seeds."""

import csv
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rllib_parse.core.metrics import Metrics
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import (
    CONFIG,
    EPISODES,
    MARKER,
    RESULTS,
    STAGES,
    check_run_format,
    stored_options,
)
from rllib_parse.core.summary import NO_SCORES
from rllib_parse.evaluation.agents import play_policy
from rllib_parse.models.policy import load_policy
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, naming, reading

# Runs that differ in nothing but these are repeats of one experiment.
INCIDENTAL = {
    "seed",
    "split_seed",
    "fold",
    "corpus",
    "encoding",
    "address",
    "cpus",
    "wait_minutes",
    "threads",
    "checkpoint_seconds",
    "keep_checkpoints",
    "validations",
}
Episodes = dict[str, np.ndarray]  # By measure, its value in each episode.


@dataclass
class MeasuredRun:
    options: dict[str, Any]
    task_name: str
    agent: str
    training: Episodes  # Every training episode, with its exploration.
    greedy_train: Episodes
    test: Episodes
    test_sentences: list[tuple[str, ...]]
    baselines: dict[str, dict[str, Any]]
    metrics: Metrics = NO_SCORES
    test_episodes: Sequence[dict[str, float]] = ()


@dataclass
class Group:
    label: str
    runs: list[MeasuredRun]


def find_runs(paths: Iterable[StrPath]) -> list[Path]:
    """The finished runs in or under these folders."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        every = {marker.parent for marker in path.rglob(MARKER)}
        runs = sorted(run for run in every if not (run.parent.name == STAGES and run.parent.parent in every))
        if not runs:
            raise InputError(f"{path}: no run was found in or under it")
        for run in runs:
            if (run / RESULTS).exists():
                found.setdefault(run.resolve(), run)
            else:
                warn(f"{run}: left out, because its training has not finished")
    if not found:
        raise InputError("none of the runs has finished")
    return list(found.values())


def measure_run(folder: Path) -> MeasuredRun:
    check_run_format(folder)
    options = stored_options(folder)
    with naming(folder / CONFIG):
        family = family_named(options["env"])
    with reading(folder / RESULTS) as data:
        results = json.loads(data)
        baselines, episodes = results["baselines"], results["training"]["episodes"]
    with reading(folder / EPISODES) as data:
        rows = list(csv.DictReader(data.decode().splitlines()))
        if len(rows) < episodes or not data.endswith(b"\n"):
            raise InputError(
                f"it is cut short: the run had {episodes:,} episodes, and it has {len(rows):,} rows"
            )
        training = _columns(rows, "episode_")
    policy = load_policy(folder)
    train_env = policy.make_env(task=policy.task.sampled("train", None), split="train")
    test_env = policy.make_env(split="test")
    greedy_train, test = (play_policy(policy, env) for env in (train_env, test_env))
    sentences = [policy.task.examples[index].words for index in test_env.examples]
    return MeasuredRun(
        options,
        policy.task.name,
        policy.description,
        training,
        _columns(greedy_train),
        _columns(test),
        sentences,
        baselines,
        family.metrics,
        test,
    )


def _columns(episodes: list[dict[str, Any]], prefix: str = "") -> Episodes:
    """A measure that an episode lacks, such as regret where there is no parse, is left out."""
    columns = {}
    for name in ("return", "steps", "regret", "unfinished"):
        values = np.array([episode.get(prefix + name, "") for episode in episodes], object)
        numbers = values[values != ""].astype(float)
        columns[name] = numbers[~np.isnan(numbers)]
    return columns


def group_runs(runs: Iterable[MeasuredRun]) -> dict[str, list[Group]]:
    """By task. A label names the algorithm and the model, and any other option that tells groups apart."""
    repeats: dict[tuple[str, str], dict[str, list[MeasuredRun]]] = {}
    for run in runs:
        essential = json.dumps(
            {
                name: value
                for name, value in run.options.items()
                if name not in INCIDENTAL and value is not None
            },
            sort_keys=True,
        )
        repeats.setdefault((run.task_name, f"{run.options['algo']} {run.agent}"), {}).setdefault(
            essential, []
        ).append(run)
    groups: dict[str, list[Group]] = {}
    for (task_name, label), by_options in sorted(repeats.items()):
        settings = [json.loads(essential) for essential in by_options]
        names = sorted({name for one in settings for name in one})
        differing = [
            name for name in names if any(one.get(name) != settings[0].get(name) for one in settings)
        ]
        for own, members in zip(settings, by_options.values(), strict=True):
            detail = "".join(f", {name}={own[name]}" for name in differing if own.get(name) is not None)
            groups.setdefault(task_name, []).append(Group(label + detail, members))
    return groups

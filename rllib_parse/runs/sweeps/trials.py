"""A sweep's trial, which plays only the train and validation splits."""

import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import ray
from pyarrow.fs import FileSystem
from ray import tune

from rllib_parse.rllib.algorithm import read_from
from rllib_parse.rllib.nodes import NodeWait
from rllib_parse.rllib.workers import worker_resources
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.data import RunData, run_data_key
from rllib_parse.runs.options import TrainOptions
from rllib_parse.runs.pickles import restore
from rllib_parse.runs.resolving import train_options
from rllib_parse.runs.resources import gpu_fault, use_gpus
from rllib_parse.runs.sweeps.search_space import SweepPlan
from rllib_parse.utils.errors import InputError

TRAINING_MEASURES = "train_return", "train_regret", "loss"  # Each stage reports their means.
LOST_NODE_RETRIES = 3  # On a cluster, how often a trial is restored by default.
MOST_WAITING_TRIALS = 16  # A cluster grows only for the trials that wait.


class Start(NamedTuple):
    """The checkpoint that a trial of a resumed search goes on from."""

    path: str
    filesystem: FileSystem
    is_trusted: bool


class Trial(tune.Trainable):
    """Trains one setting on each of its seeds. A step is one stage of the budget, and then validation."""

    def setup(
        self,
        config: dict[str, Any],
        plan: SweepPlan,
        materials: dict[str, RunData],
        starts: Mapping[str, Start] = {},
    ) -> None:
        self.plan, self.materials, self.starts, self.algorithms = plan, materials, starts, []
        options = train_options(plan.settings(config))
        for seed in range(options.seed, options.seed + plan.options.seeds):
            own = options.model_copy(update={"seed": seed, "validations": 0, "test": False})
            built = algorithm_config(own, *materials[run_data_key(options)])
            use_gpus(built, own, _learner_gpus(own) if own.remote_learners else _own_gpus(own))
            if own.budget.steps:
                parts = 4 * plan.options.stages * max(1, own.workers)
                built.steps_per_iteration = min(2048, max(1, own.budget.steps // parts))
            self.algorithms.append(built.build_algo())
        if starts and (start := starts.get(self.trial_id)):
            with read_from(start.path, start.filesystem) as whole:
                for algorithm, folder in zip(self.algorithms, self._folders(str(whole)), strict=True):
                    restore(algorithm, folder, start.is_trusted)

    def step(self) -> dict[str, Any]:
        stages, first = self.plan.options.stages, self.algorithms[0]
        stage = min(stages, int(first.progress * stages) + 1)
        untrained = {} if first.counters.steps else {"untrained": self._validate()}
        limit = 60 * (self.plan.options.trial_minutes or float("inf")) / len(self.algorithms)
        iterations = []
        for algorithm in self.algorithms:
            while algorithm.progress < stage / stages and algorithm.counters.seconds < limit:
                result = algorithm.train()
                iterations.append(result | result.get("learning", {}))
        is_late = any(algorithm.counters.seconds >= limit for algorithm in self.algorithms)
        done = is_late or all(algorithm.progress == 1 for algorithm in self.algorithms)
        return {
            **self._validate(),
            **{name: _mean_of(name, iterations) for name in TRAINING_MEASURES},
            **untrained,
            "stage": stage,
            "progress": min(algorithm.progress for algorithm in self.algorithms),
            "steps": first.counters.steps,
            "seconds": sum(algorithm.counters.seconds for algorithm in self.algorithms),
            "remote_runners": first.env_runner_group.num_healthy_remote_workers(),
            "device": first.device_name,
            "complete": done,
            "done": done,
        }

    def _validate(self) -> dict[str, float]:
        """Returns the plan's measures, as means over the seeds.

        A poor trial's are estimates, since playing all its episodes out would cost more than its training.
        """
        by_seed = [algorithm.validate(to_the_end=False) for algorithm in self.algorithms]
        means = {name: mean for name in self.plan.measures if (mean := _mean_of(name, by_seed)) is not None}
        if (objective := self.plan.measures[0]) not in means:
            raise InputError(f"{objective} cannot be measured, so trials cannot be ranked")
        return means

    def _folders(self, checkpoint_dir: str) -> list[Path]:
        """The first seed's is the checkpoint itself, so that `evaluate` takes it as it is."""
        return [
            Path(checkpoint_dir, f"seed+{index}" if index else "") for index in range(len(self.algorithms))
        ]

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        for algorithm, folder in zip(self.algorithms, self._folders(checkpoint_dir), strict=True):
            algorithm.save_checkpoint(str(folder))

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        for algorithm, folder in zip(self.algorithms, self._folders(checkpoint_dir), strict=True):
            algorithm.load_checkpoint(str(folder))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Reusing the process saves importing torch and RLlib for every trial."""
        self.cleanup()
        Trial.setup(self, new_config, self.plan, self.materials, self.starts)
        return True

    def cleanup(self) -> None:
        for algorithm in self.algorithms:
            algorithm.stop()


def _mean_of(name: str, results: Sequence[Mapping[str, Any]]) -> float | None:
    values = [result[name] for result in results if result.get(name) is not None]
    return fmean(values) if values else None


def _learner_gpus(options: TrainOptions) -> float:
    return (options.gpus_per_learner or 1.0) if options.wants_gpu else 0.0


def _own_gpus(options: TrainOptions) -> float:
    """A trial that Tune gave a GPU was meant to use it."""
    if options.device == "cpu" or not ray.get_gpu_ids():
        return 0.0
    if fault := gpu_fault():
        raise InputError(f"the GPU cannot be used: {fault}")
    return 1.0


def run_bundles(options: TrainOptions, own: dict[str, float], learner_gpus: float) -> list[dict[str, float]]:
    """The driver's `own` resources, and then its runners' and learners', in the order that RLlib expects."""
    if options.workers:  # Their driver works only while they wait.
        return [{}, *[worker_resources(options.threads, learner_gpus)] * options.workers]
    learner = {"GPU": learner_gpus} if learner_gpus else {"CPU": float(options.threads)}
    return [own, *[{"CPU": 1.0}] * options.env_runners, *[learner] * options.learners]


def trial_bundles(plan: SweepPlan, settings: dict[str, Any]) -> list[dict[str, float]]:
    sweep, options = plan.options, train_options(plan.settings(settings))
    gpus = sweep.gpus_per_trial or float(options.device == "cuda" and not options.learners)
    own = {"CPU": sweep.cpus_per_trial, "GPU": 0 if options.device == "cpu" else gpus}
    own, *workers = run_bundles(options, own, _learner_gpus(options))
    return [own, *({name: amount * sweep.seeds for name, amount in one.items()} for one in workers)]


def last_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1][:300]


class Progress(tune.Callback):
    """One line on standard error for each trial that ends."""

    def __init__(self, metric: str) -> None:
        self.metric = metric

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
        found = trial.last_result
        print(
            f"{trial}: {self.metric} {found.get(self.metric)}, on {found.get('device')}",
            file=sys.stderr,
            flush=True,
        )

    def on_trial_error(self, iteration: int, trials: list, trial: object, **_: object) -> None:
        print(f"{trial}: failed", file=sys.stderr, flush=True)


class NodeWatch(tune.Callback):
    """Reports the wait for a node while no trial can run, and ends the search if none comes."""

    def __init__(self, wait: NodeWait) -> None:
        self.wait, self._checked_at = wait, 0.0

    def on_step_end(self, iteration: int, trials: list, **_: Any) -> None:
        statuses = {trial.status for trial in trials}
        if "RUNNING" in statuses or "PENDING" not in statuses:
            self.wait.reset()
        elif time.monotonic() - self._checked_at > 1:
            self._checked_at = time.monotonic()
            self.wait.check()

"""A sweep's Tune trainable, which plays only the train and validation splits, and its resources."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import ray
from pyarrow.fs import FileSystem
from ray import tune

from rllib_parse.rllib.algorithm import ParsingAlgorithm, local_copy_of
from rllib_parse.runs.build import build_config
from rllib_parse.runs.data import RunData, run_data_key
from rllib_parse.runs.launcher import TrialResources, run_bundles
from rllib_parse.runs.options import TrainOptions
from rllib_parse.runs.pickles import restore
from rllib_parse.runs.resolving import resolve, train_options
from rllib_parse.runs.resources import gpu_fault, use_gpus
from rllib_parse.runs.sweeps.search_space import SweepPlan
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Results, Settings

TRAINING_MEASURES = "train_return", "train_regret", "loss"  # Each stage reports their means.
ITERATIONS_PER_STAGE = 4  # At least, so that a stage does not overrun its share of a small budget.
MAX_STEPS_PER_ITERATION = 2048


class ResumePoint(NamedTuple):
    """The checkpoint that a trial of a resumed search continues from."""

    path: str
    filesystem: FileSystem
    trust_pickle: bool


class SweepTrainable(tune.Trainable):
    """Trains one draw of settings on each of its seeds. A step trains one stage, and then validates."""

    def setup(
        self,
        config: Settings,
        plan: SweepPlan,
        data_by_key: dict[str, RunData],
        resume_points: Mapping[str, ResumePoint] = {},
    ) -> None:
        """Builds an algorithm for each seed from the drawn `config`, and restores them if the trial resumes.

        `data_by_key` is keyed by `run_data_key`, and `resume_points` by trial id.
        """
        self.plan = plan
        self.data_by_key = data_by_key
        self.resume_points = resume_points
        self.algorithms: list[ParsingAlgorithm] = []
        spec = resolve(plan.settings(config))
        options = spec.options
        run_data = data_by_key[run_data_key(options)]
        for seed in range(options.seed, options.seed + plan.options.seeds):
            seed_spec = spec.with_options(seed=seed, validations=0, validation_sample=0, test=False)
            seed_config = build_config(seed_spec, run_data)
            gpus = _remote_learner_gpus(options) if options.remote_learners else _local_learner_gpus(options)
            use_gpus(seed_config, options, gpus)
            if options.budget.steps:
                parts = ITERATIONS_PER_STAGE * plan.options.stages * max(1, options.workers)
                steps = max(1, options.budget.steps // parts)
                seed_config.steps_per_iteration = min(MAX_STEPS_PER_ITERATION, steps)
            self.algorithms.append(seed_config.build_algo())
        if resume_points and (point := resume_points.get(self.trial_id)):
            with local_copy_of(point.path, point.filesystem) as checkpoint:
                for algorithm, folder in self._with_folders(checkpoint):
                    restore(algorithm, folder, point.trust_pickle)

    def step(self) -> Results:
        """Trains each seed to the end of the next stage, or of `trial_minutes`, and returns the means."""
        stages, first = self.plan.options.stages, self.algorithms[0]
        stage = min(stages, int(first.progress * stages) + 1)
        untrained = {} if first.counters.steps else {"untrained": self._validate()}
        seconds_per_seed = 60 * (self.plan.options.trial_minutes or math.inf) / len(self.algorithms)
        iterations = []
        for algorithm in self.algorithms:
            while algorithm.progress < stage / stages and algorithm.counters.seconds < seconds_per_seed:
                result = algorithm.train()
                iterations.append(result | result.get("learning", {}))
        is_out_of_time = any(algorithm.counters.seconds >= seconds_per_seed for algorithm in self.algorithms)
        done = is_out_of_time or all(algorithm.progress == 1 for algorithm in self.algorithms)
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
            "complete": done,  # Tune also sets "done" on a trial that it stops.
            "done": done,
        }

    def _validate(self) -> dict[str, float]:
        """Returns the plan's measures, as means over the seeds.

        A poor trial's are estimates, since playing all its episodes out would cost more than its training.
        """
        by_seed = [algorithm.validate(to_the_end=False) for algorithm in self.algorithms]
        means = {name: mean for name in self.plan.measures if (mean := _mean_of(name, by_seed)) is not None}
        objective = self.plan.measures[0]
        if objective not in means:
            raise InputError(f"{objective} cannot be measured, so trials cannot be ranked")
        return means

    def _with_folders(self, checkpoint: str | Path) -> list[tuple[ParsingAlgorithm, Path]]:
        """Pairs each seed's algorithm with its folder in a checkpoint.

        The first seed's is the checkpoint itself, so that `evaluate` opens a trial's checkpoint as it is.
        """
        return [
            (algorithm, Path(checkpoint, f"seed+{index}" if index else ""))
            for index, algorithm in enumerate(self.algorithms)
        ]

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        for algorithm, folder in self._with_folders(checkpoint_dir):
            algorithm.save_checkpoint(str(folder))

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        for algorithm, folder in self._with_folders(checkpoint_dir):
            algorithm.load_checkpoint(str(folder))

    def reset_config(self, new_config: Settings) -> bool:
        """Starts another trial in this process, which saves importing torch and RLlib again."""
        self.cleanup()
        # `tune.with_parameters` makes a subclass whose `setup` takes only the config.
        SweepTrainable.setup(self, new_config, self.plan, self.data_by_key, self.resume_points)
        return True

    def cleanup(self) -> None:
        for algorithm in self.algorithms:
            algorithm.stop()


def _mean_of(name: str, results: Sequence[Results]) -> float | None:
    values = [result[name] for result in results if result.get(name) is not None]
    return fmean(values) if values else None


def _remote_learner_gpus(options: TrainOptions) -> float:
    return (options.gpus_per_learner or 1.0) if options.wants_gpu else 0.0


def _local_learner_gpus(options: TrainOptions) -> float:
    """Returns 1 if Tune gave the trial's process a GPU, which must then work, and otherwise 0."""
    if options.device == "cpu" or not ray.get_gpu_ids():
        return 0.0
    if fault := gpu_fault():
        raise InputError(f"the GPU cannot be used: {fault}")
    return 1.0


def trial_resources(plan: SweepPlan, settings: Settings) -> TrialResources:
    """Returns what a trial with these training settings needs. Each seed has its own remote processes."""
    sweep, options = plan.options, train_options(settings)
    if options.device == "cpu":
        driver_gpus = 0.0
    else:
        driver_gpus = sweep.gpus_per_trial or float(options.device == "cuda" and not options.learners)
    driver, *remote_bundles = run_bundles(
        options, {"CPU": sweep.cpus_per_trial, "GPU": driver_gpus}, _remote_learner_gpus(options)
    )
    for_all_seeds = [
        {name: amount * sweep.seeds for name, amount in bundle.items()} for bundle in remote_bundles
    ]
    return TrialResources([driver, *for_all_seeds], "one trial", options.wait_minutes)

"""A simulation of more cores than there are: workers sleep for as long as their work was measured to take.

Their pacing, their all-reduce, their optimisers and the driver's calls are all real.
"""

import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np

import rllib_parse
from benchmarks.common import Row, seconds
from benchmarks.one_run import configured
from rllib_parse.core.protocol import PackedEnv, Trajectory
from rllib_parse.nn.interface import Model
from rllib_parse.rllib.algorithms.lols import DAggerConfig, SearchLearner
from rllib_parse.rllib.cluster import quiet_logs
from rllib_parse.rllib.collector import Collector, Explore
from rllib_parse.rllib.experience import Fragment, step_count
from rllib_parse.rllib.learner import Minibatches

JOB = {"config": "best", "track": "grammars", "tier": "long"}
WORKERS, RECORDED_STEPS, PARTS, ITERATIONS = 8, 60_000, 3, 8


class Recording(NamedTuple):
    """The times that real sampling and learning took."""

    sampling: np.ndarray  # The seconds of each step of all slots, in order, since costly episodes last.
    learning: np.ndarray  # The seconds for each step of a round.

    def __deepcopy__(self, memo: dict) -> "Recording":
        return self  # RLlib copies the configuration into every iteration's result.


class SleepingCollector(Collector):
    """Sleeps through the recorded steps, from a random position. It acts as its own environment."""

    def __init__(
        self, recording: Recording, env: PackedEnv, model: Model, size: int, rng: np.random.Generator
    ) -> None:
        super().__init__(env, model, size, rng)
        self.env = self
        self.times = recording.sampling
        self.position = int(rng.integers(len(self.times)))

    def choose(self, explore: Explore) -> np.ndarray:
        return self.slots

    def step(self, slots: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.position += 1
        time.sleep(self.times[self.position % len(self.times)])
        return np.zeros(len(slots)), np.zeros(len(slots), int)

    def trajectory(self, slot: int) -> Trajectory:
        return Trajectory(0, np.empty(0, np.int32))


class SleepingLearner(SearchLearner):
    """Sleeps for a recorded time, and then takes a real optimiser step with zero gradients."""

    def learn(self, minibatches: Minibatches, steps_sampled: int) -> None:
        for fragments in minibatches:
            time.sleep(np.random.choice(self.config.recording.learning) * step_count(fragments))
            self.descend(0 * sum(weight.sum() for weight in self.model.parameters()))


class SimulatedConfig(DAggerConfig):
    def collector(self, env: PackedEnv, model: Model, rng: np.random.Generator) -> Collector:
        return SleepingCollector(self.recording, env, model, self.num_envs_per_env_runner, rng)


def _record() -> Recording:
    """Times the second half of a short run. The first is left out, as a new agent's charts are far larger."""
    algorithm = configured(**JOB, steps=2 * RECORDED_STEPS).build_algo()
    algorithm.iterate(RECORDED_STEPS)
    collector = algorithm.env_runner._collector
    length = algorithm.config.rollout_fragment_length
    choose = collector.choose
    step_starts: list[float] = []

    def timed_choose(explore: Explore) -> np.ndarray:
        step_starts.append(time.perf_counter())
        return choose(explore)

    def learn(fragments: list[Fragment]) -> None:
        algorithm.learner_group.update(**algorithm._update_arguments([fragments]))

    sampling, learning = [], []
    remaining_steps = 2 * RECORDED_STEPS - algorithm.counters.steps
    for _ in range(0, remaining_steps, length * len(collector.slots)):
        step_starts.clear()
        with mock.patch.object(collector, "choose", timed_choose):
            fragments = algorithm.env_runner.sample(length).fragments
        sampling += np.diff([*step_starts, time.perf_counter()]).tolist()
        learning.append(seconds(partial(learn, fragments)) / step_count(fragments))
    algorithm.stop()
    return Recording(np.array(sampling), np.array(learning))


def _rates(recording: Recording, workers: int) -> np.ndarray:
    """Returns the steps a second in each of `PARTS` parts of a simulated run."""
    config = configured(**JOB, steps=25_000_000, workers=workers)
    config.__class__ = SimulatedConfig
    config.recording = recording
    algorithm = config.learners(learner_class=SleepingLearner).build_algo()

    def rate() -> float:
        before = algorithm.counters.steps
        spent = seconds(lambda: [algorithm.train() for _ in range(ITERATIONS)])
        return (algorithm.counters.steps - before) / spent

    try:
        while algorithm.train()["learning"]["workers"] < workers:
            pass  # Training begins before all the workers have joined.
        algorithm.train()
        return np.array([rate() for _ in range(PARTS)])
    finally:
        algorithm.stop()


def many_workers(_: str) -> Iterator[Row]:
    """Compares `WORKERS` simulated workers with one."""
    with quiet_logs(), rllib_parse.local_ray(num_cpus=WORKERS):
        recording = _record()
        single = _rates(recording, 1)
        many = _rates(recording, WORKERS)
    note = f"by part {min(many / single):.1f}x to {max(many / single):.1f}x"
    what = f"Simulation: {WORKERS} sleeping workers"
    yield Row(what, many.mean(), "one such worker", single.mean(), "steps/s", "6.5x", note)

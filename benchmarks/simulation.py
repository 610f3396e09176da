"""A simulation of more cores than there are: workers sleep for as long as their work was measured to take.

Their pacing, their all-reduce, their optimisers and the driver's calls are all real.
"""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import rllib_parse
from benchmarks.common import Row, seconds
from benchmarks.one_run import configured
from rllib_parse.core.protocol import Trajectory
from rllib_parse.rllib.algorithms.lols import DAggerConfig, SearchLearner
from rllib_parse.rllib.cluster import quiet_logs
from rllib_parse.rllib.collector import Collector
from rllib_parse.rllib.experience import Fragment, step_count
from rllib_parse.rllib.learner import Minibatches

JOB = {"config": "best", "track": "grammars", "tier": "long"}
WORKERS, RECORDED_STEPS, PARTS, ITERATIONS = 8, 60_000, 3, 8


class Recording(NamedTuple):
    sampling: np.ndarray  # The seconds of each step of all slots, in order, since costly episodes last.
    learning: np.ndarray  # The seconds for each step of a round.

    def __deepcopy__(self, memo: dict) -> "Recording":
        return self  # RLlib copies the configuration into every iteration's result.


class SleepingCollector(Collector):
    """It is its own environment, and follows the recording from a place of its own."""

    def __init__(self, recording: Recording, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.env, self.times = self, recording.sampling
        self.place = int(self.rng.integers(len(self.times)))

    def choose(self, explore: Any) -> np.ndarray:
        return self.slots

    def step(self, slots: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.place += 1
        time.sleep(self.times[self.place % len(self.times)])
        return np.zeros(len(slots)), np.zeros(len(slots), int)

    def trajectory(self, slot: int) -> Trajectory:
        return Trajectory(0, np.empty(0, np.int32))


class SleepingLearner(SearchLearner):
    def learn(self, minibatches: Minibatches, steps_sampled: int) -> None:
        for fragments in minibatches:
            time.sleep(np.random.choice(self.config.recording.learning) * step_count(fragments))
            self.descend(0 * sum(weight.sum() for weight in self.model.parameters()))


class SimulatedConfig(DAggerConfig):
    def collector(self, env: Any, model: Any, rng: np.random.Generator) -> Collector:
        return SleepingCollector(self.recording, env, model, self.num_envs_per_env_runner, rng)


def _record() -> Recording:
    """The second half of a short run, since a new agent's charts are far larger."""
    algorithm = configured(**JOB, steps=2 * RECORDED_STEPS).build_algo()
    algorithm.iterate(RECORDED_STEPS)
    collector, length = algorithm.env_runner._collector, algorithm.config.rollout_fragment_length
    choose, sampling, learning = collector.choose, [], []
    while algorithm.counters.steps + length * len(collector.slots) * len(learning) < 2 * RECORDED_STEPS:
        marks: list[float] = []
        with mock.patch.object(
            collector, "choose", lambda how, marks=marks: marks.append(time.perf_counter()) or choose(how)
        ):
            fragments: list[Fragment] = algorithm.env_runner.sample(length).fragments
        sampling += np.diff([*marks, time.perf_counter()]).tolist()
        learning.append(seconds(lambda own=fragments: algorithm._learn([own])) / step_count(fragments))
    algorithm.stop()
    return Recording(np.array(sampling), np.array(learning))


def _rates(recording: Recording, workers: int) -> np.ndarray:
    """Steps a second, in each part of a run."""
    config = configured(**JOB, steps=25_000_000, workers=workers)
    config.__class__, config.recording = SimulatedConfig, recording
    algorithm = config.learners(learner_class=SleepingLearner).build_algo()

    def rate() -> float:
        before = algorithm.counters.steps
        spent = seconds(lambda: [algorithm.train() for _ in range(ITERATIONS)])
        return (algorithm.counters.steps - before) / spent

    try:
        while algorithm.train()["learning"]["workers"] < workers:
            pass
        algorithm.train()
        return np.array([rate() for _ in range(PARTS)])
    finally:
        algorithm.stop()


def many_workers(_: str) -> Iterator[Row]:
    with quiet_logs(), rllib_parse.local_ray(num_cpus=WORKERS):
        recording = _record()
        one, many = _rates(recording, 1), _rates(recording, WORKERS)
    note = f"by part {min(many / one):.1f}x to {max(many / one):.1f}x"
    what = f"Simulation: {WORKERS} sleeping workers"
    yield Row(what, many.mean(), "one such worker", one.mean(), "steps/s", "6.5x", note)

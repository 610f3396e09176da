"""A simulation of more cores than there are: workers sleep for as long as their work was measured to take.

The queue, the weights' broadcast, the rollouts' transfer and the sharing of gradients are all real.
"""

import time
from collections.abc import Iterator
from itertools import cycle
from statistics import median
from typing import Any, NamedTuple

import rllib_parse
from benchmarks.common import Row, seconds
from benchmarks.one_run import configured
from rllib_parse.training.algorithms.lols import DAggerConfig, SearchLearner
from rllib_parse.training.engine.cluster import quiet_logs
from rllib_parse.training.engine.collector import Rollout
from rllib_parse.training.engine.experience import Steps, step_count
from rllib_parse.training.engine.learner import Minibatches

ROUND = {"envs_per_runner": 128, "rollout_length": 16}  # One update takes a round from every runner.
TIMED_ROUNDS = 8


class Recording(NamedTuple):
    rollouts: list[Rollout]
    sampling_seconds: float  # For one rollout.
    learning_seconds: float  # For one step.

    def __deepcopy__(self, memo: dict) -> "Recording":
        return self  # RLlib copies the configuration into every iteration's result.


class SleepingCollector:
    def __init__(self, recording: Recording) -> None:
        self.seconds, self.rollouts = recording.sampling_seconds, cycle(recording.rollouts)

    def collect(self, *_: Any) -> Rollout:
        time.sleep(self.seconds)
        return next(self.rollouts)


class SleepingLearner(SearchLearner):
    """It learns from one fragment, so that there are gradients to share, and sleeps for the others."""

    def learn(self, minibatches: Minibatches, steps_sampled: int) -> None:
        for first, *others in minibatches:
            time.sleep(self.config.recording.learning_seconds * step_count(others))
            self.descend(self.loss(Steps([first], self.env, self.model)))


class SimulatedConfig(DAggerConfig):
    def collector(self, *_: Any) -> Any:
        return SleepingCollector(self.recording)


def _best(corpus: str, **flags: Any) -> Any:
    return configured(
        algo="dagger", dropout=0.2, cost_loss="logistic", corpus=corpus, height=5, **ROUND, **flags
    )


def _record(corpus: str) -> Recording:
    """From an agent that has had some training, since a new one's charts are far larger."""
    algorithm = _best(corpus, steps=60_000).build_algo()
    while algorithm.progress < 1:
        algorithm.train()
    rollouts: list[Rollout] = []
    sampling, learning = [], []
    for _ in range(5):
        sampling.append(
            seconds(lambda: rollouts.append(algorithm.env_runner.sample(ROUND["rollout_length"])))
        )
        learning.append(seconds(lambda: algorithm._learn([rollouts[-1].fragments])) / rollouts[-1].steps)
    algorithm.stop()
    return Recording(rollouts, median(sampling), median(learning))


def _rates(corpus: str, recording: Recording, runners: int, learners: int = 0) -> Iterator[float]:
    """Steps a second. With no remote learners, a second figure follows, with learning left out."""
    config = _best(corpus, steps=10**9, overlap=True, env_runners=runners, learners=learners)
    config.__class__, config.recording, config.steps_per_iteration = SimulatedConfig, recording, 1
    if learners:
        config.learners(learner_class=SleepingLearner)
    algorithm = config.build_algo()

    def rate() -> float:
        for _ in range(config.allowed_lag + 1):  # These rounds were sampled before the clock starts.
            algorithm.train()
        before = algorithm.counters.steps
        spent = seconds(lambda: [algorithm.train() for _ in range(TIMED_ROUNDS)])
        return (algorithm.counters.steps - before) / spent

    try:
        yield rate()
        algorithm._learn = lambda _: None
        yield rate()
    finally:
        algorithm.stop()


def many_runners(corpus: str) -> Iterator[Row]:
    with quiet_logs(), rllib_parse.local_ray(num_cpus=48):
        recording = _record(corpus)
        one, _ = _rates(corpus, recording, 1)

        def row(what: str, rate: float, reach: str = "", note: str = "") -> Row:
            return Row(f"Simulation: {what}", rate, "one runner", one, "steps/s", reach, note)

        limit = f"a real learner alone takes {1 / recording.learning_seconds:,.0f} steps/s"
        for runners, reach in ((8, "6x"), (32, "")):
            learning, idle = _rates(corpus, recording, runners)
            yield row(f"{runners} sleeping runners, one real learner", learning, reach, limit)
            yield row(f"{runners} sleeping runners, no learning", idle)
        learning, _ = _rates(corpus, recording, 8, learners=8)
        yield row("8 sleeping runners, 8 sleeping learners", learning, "6x")

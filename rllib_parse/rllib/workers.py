"""Workers that each sample and learn, as in DD-PPO (Wijmans et al., 2020), and the pool that manages them.

Each worker is a Ray actor that runs a whole algorithm, with its own runner and learner, and only gradients
travel between them (see worker_group.py). The driver fetches their state only when it needs it, as for a
checkpoint. If a worker is lost, all of them restart from the state that the driver last fetched.
"""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import fmean
from textwrap import shorten
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import ray
from ray import ObjectRef, cloudpickle
from ray.actor import ActorHandle
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError
from ray.rllib.utils.typing import StateDict

from rllib_parse.rllib import rendezvous
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.nodes import NodeWait
from rllib_parse.rllib.options import Counters
from rllib_parse.rllib.worker_group import DistributedWorkerGroup, LostWorkerError
from rllib_parse.utils.errors import DivergedError, InputError, warn
from rllib_parse.utils.progress import say
from rllib_parse.utils.types import Results

T = TypeVar("T")

# Ray raises `OutOfMemoryError` when it has killed a worker to free memory.
WORKER_FAILURES = RayActorError, OutOfMemoryError, LostWorkerError
# How long the first ready worker waits for the rest. Later ones join between iterations.
GRACE_SECONDS = 30
# After this many failures with no iteration completed, the work itself is taken to be the cause.
MAX_CONSECUTIVE_FAILURES = 3


class Iteration(NamedTuple):
    """The metrics of one iteration's rounds, from one process or from all workers."""

    episodes: list[dict[str, float]]  # The metrics of each episode that ended.
    learning: dict[str, float]  # The means of what the learners logged, and the schedules' values.
    callback_metrics: list[Results]  # What the user's callbacks logged in the runners.

    @classmethod
    def merge(cls, iterations: Sequence[Self]) -> Self:
        """Combines one iteration from each worker."""
        return cls(
            [episode for iteration in iterations for episode in iteration.episodes],
            means_by_name([iteration.learning for iteration in iterations]) | {"workers": len(iterations)},
            [metrics for iteration in iterations for metrics in iteration.callback_metrics],
        )


def means_by_name(records: Sequence[dict[str, float]]) -> dict[str, float]:
    """Returns the mean of each name, over the records that have it."""
    names = dict.fromkeys(name for record in records for name in record)
    return {name: fmean(record[name] for record in records if name in record) for name in names}


class Worker:
    """The Ray actor that runs one worker's algorithm.

    State travels as pickled bytes, because arrays from Ray's object store would be shared by all the workers.
    """

    def build(self, algorithm_class: type, config: ArrayConfig) -> str:
        """Builds the algorithm, and returns its device. An error in `__init__` would look like a crash."""
        self.algorithm = algorithm_class(config=config)
        return self.algorithm.device_name

    def open_store(self) -> rendezvous.Address:
        return rendezvous.open_store()

    def join(self, address: rendezvous.Address, rank: int, size: int) -> None:
        """Joins the process group that meets at `address`, and leaves any earlier one."""
        try:
            rendezvous.join(address, rank, size, self.algorithm.config.num_gpus_per_learner)
        except RuntimeError as error:
            raise LostWorkerError(str(error)) from error
        self.algorithm.join(DistributedWorkerGroup())

    def iterate(self, counters: Counters, until: int) -> bytes:
        """Trains from `counters` up to step `until`. Returns the new counters and the metrics, pickled."""
        self.algorithm.counters = counters
        iteration = self.algorithm.iterate(until)
        return cloudpickle.dumps((self.algorithm.counters, iteration))

    def get_state(self) -> bytes:
        return pickle.dumps(self.algorithm.training_state())

    def set_state(self, state: bytes) -> None:
        self.algorithm.average = None  # A state with no average would leave the old one in place.
        self.algorithm.set_state(pickle.loads(state))


def worker_resources(threads: int, gpus: float) -> dict[str, float]:
    """Returns Ray's resources for a process with this many threads and GPUs."""
    resources = {"CPU": float(threads)}
    if gpus:
        resources["GPU"] = gpus
    return resources


def worker_bundle(config: ArrayConfig) -> dict[str, float]:
    """Returns the resources of one worker of this configuration."""
    cpus = config.torch_threads if config.num_cpus_per_learner in ("auto", 0) else config.num_cpus_per_learner
    return worker_resources(cpus, config.num_gpus_per_learner) | config.custom_resources_per_learner


class Driver(Protocol):
    """What a `WorkerPool` needs of the driver's algorithm, which keeps the state that workers start from."""

    def training_state(self) -> StateDict: ...

    def set_state(self, state: StateDict) -> None: ...


class WorkerPool:
    """Starts the workers, has them train, and restarts them when one is lost.

    A restart goes back to an earlier step, so the methods take the driver's counters and return new ones.

    Attributes:
        members: The workers that have joined the process group, in order of rank.
        devices: The name of each member's device.
    """

    def __init__(self, driver: Driver, algorithm_class: type, config: ArrayConfig) -> None:
        self._driver = driver
        self._algorithm_class = algorithm_class
        self._config = config.copy(copy_frozen=False)
        # While the workers are ahead of the driver's state, the counters that go with that state.
        self._restart_point: Counters | None = None
        self._start()

    def wait_until_ready(self, counters: Counters) -> None:
        """Waits for the first workers, and joins them into a group."""
        self._with_restarts(lambda _: self._admit_ready_workers(), counters)
        if self._starting:
            say(f"{len(self.members)} of {self._config.workers} workers are up. The rest join when they are")

    def iterate(self, counters: Counters, until: int) -> tuple[Counters, Iteration]:
        """Trains up to step `until`, and returns the new counters and the metrics.

        Steps that are lost with a worker are taken again, as far as the budget allows.
        """
        return self._with_restarts(partial(self._iterate_once, until=until), counters)

    def sync_driver(self, counters: Counters) -> Counters:
        """Gives the driver the workers' state, and returns its counters. Lost steps are first taken again."""
        while self._restart_point:
            try:
                self._fetch_state()
            except WORKER_FAILURES as error:
                earlier_counters = self._restart(error, counters)
                counters, _ = self.iterate(earlier_counters, until=counters.steps)
        return counters

    def mark_workers_stale(self) -> None:
        """Notes that the driver's state has been replaced, so that the workers get it before they go on."""
        self._restart_point = None
        self._workers_are_stale = True

    def stop(self) -> None:
        for actor in [*self.members, *self._starting.values()]:
            ray.kill(actor)

    def _start(self) -> None:
        """Starts all the actors, each with its own seed, and does not wait for them."""
        config = self._config
        resources = worker_bundle(config)
        cpus = resources.pop("CPU")
        gpus = resources.pop("GPU", 0)
        actor_class = ray.remote(num_cpus=cpus, num_gpus=gpus, resources=resources)(Worker)
        self.members: list[ActorHandle] = []
        self.devices: list[str] = []
        self._starting: dict[ObjectRef, ActorHandle] = {}  # By their calls of `build`.
        for index in range(config.workers):
            worker_config = config.for_worker()
            if config.seed is not None:
                worker_config.seed = int(np.random.default_rng([config.seed, index]).integers(2**31))
            actor = actor_class.remote()
            self._starting[actor.build.remote(self._algorithm_class, worker_config)] = actor
        self._workers_are_stale = True

    def _admit_ready_workers(self) -> None:
        """Forms a new process group, if more workers are ready. It blocks only while there are no members."""
        builds = list(self._starting)
        if not builds:
            return
        if not self.members:
            node_wait = NodeWait([worker_bundle(self._config)], "a worker", self._config.wait_minutes)
            while not ray.wait(builds, timeout=1)[0]:
                node_wait.check()
        ready, _ = ray.wait(builds, num_returns=len(builds), timeout=0 if self.members else GRACE_SECONDS)
        if not ready:
            return
        self._fetch_state()
        self.devices += _get_all(ready)
        self.members += [self._starting.pop(build) for build in ready]
        [address] = _get_all([self.members[0].open_store.remote()])
        size = len(self.members)
        _get_all([worker.join.remote(address, rank, size) for rank, worker in enumerate(self.members)])
        self._workers_are_stale = True

    def _iterate_once(self, counters: Counters, until: int) -> tuple[Counters, Iteration]:
        self._admit_ready_workers()
        if self._workers_are_stale:
            state = ray.put(pickle.dumps(self._driver.training_state()))
            _get_all([worker.set_state.remote(state) for worker in self.members])
            self._workers_are_stale = False
        self._restart_point = self._restart_point or replace(counters)
        replies = _get_all([worker.iterate.remote(counters, until) for worker in self.members])
        worker_counters, iterations = zip(*map(pickle.loads, replies), strict=True)
        # All workers have the same counters. The driver measures the time for itself.
        return replace(worker_counters[0], seconds=counters.seconds), Iteration.merge(iterations)

    def _fetch_state(self) -> None:
        """Gives the driver the first worker's state, if the workers are ahead of it.

        That stands for them all: they have the same weights, and their replay buffers come from one policy.
        """
        if self._restart_point:
            [state] = _get_all([self.members[0].get_state.remote()])
            self._driver.set_state(pickle.loads(state))
            self._restart_point = None
            self._workers_are_stale = False

    def _with_restarts(self, work: Callable[[Counters], T], counters: Counters) -> T:
        """Returns `work(counters)`. Each time that a worker is lost, it restarts them all and tries again."""
        for _ in range(MAX_CONSECUTIVE_FAILURES - 1):
            try:
                return work(counters)
            except WORKER_FAILURES as error:
                counters = self._restart(error, counters)
        try:
            return work(counters)
        except WORKER_FAILURES as error:
            raise InputError(
                f"workers were lost {MAX_CONSECUTIVE_FAILURES} times in a row. "
                f"The last error: {remote_error_message(error)}"
            ) from error

    def _restart(self, error: Exception, counters: Counters) -> Counters:
        """Replaces all the workers, and returns the counters that they start again from."""
        if self._restart_point:
            counters = replace(self._restart_point, seconds=counters.seconds)
        warn(
            f"a worker was lost. All start again, from step {counters.steps:,}. {remote_error_message(error)}"
        )
        self._restart_point = None
        self.stop()
        self._start()
        return counters


def _get_all(calls: Sequence[ObjectRef]) -> list[Any]:
    """Returns the results of remote calls, or raises the first error as soon as it happens.

    It cannot wait for all the calls first, since the other workers may be blocked on the one that failed.
    """
    pending = list(calls)
    while pending:
        done, pending = ray.wait(pending)
        try:
            ray.get(done)
        except RayTaskError as error:
            if isinstance(error.cause, InputError | DivergedError):
                raise error.cause from None
            if isinstance(error.cause, LostWorkerError) and pending:
                _raise_root_cause(pending)
            raise
    return ray.get(list(calls))


def _raise_root_cause(calls: list[ObjectRef]) -> None:
    """Waits briefly for the calls, and raises any error that is not just a result of another's failure."""
    done, _ = ray.wait(calls, num_returns=len(calls), timeout=2)
    for call in done:
        with suppress(LostWorkerError):
            _get_all([call])


def remote_error_message(error: Exception) -> str:
    """Returns the message of an error in another process, on one line and without Ray's traceback."""
    message = str(error.cause if isinstance(error, RayTaskError) else error)
    # The indented lines of Ray's messages are ids and addresses.
    return shorten(" ".join(line for line in message.splitlines() if not line.startswith("\t")), 700)

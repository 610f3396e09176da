"""Workers that each sample and learn, as in DD-PPO (Wijmans et al., 2020).

Each is a whole algorithm, with a runner and a learner of its own, and only gradients travel between them.
The driver's algorithm takes their state when it is asked for it, and gives that to any that start again.
"""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from textwrap import shorten
from typing import Any, TypeVar

import numpy as np
import ray
from ray import cloudpickle
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from rllib_parse.rllib import rendezvous
from rllib_parse.rllib.budget import Counters
from rllib_parse.rllib.nodes import NodeWait
from rllib_parse.rllib.worker_group import DistributedTeam, Iteration, LostWorkerError
from rllib_parse.utils.errors import DivergedError, InputError, warn
from rllib_parse.utils.progress import say

T = TypeVar("T")
LOSSES = RayActorError, OutOfMemoryError, LostWorkerError  # The second is Ray's, which kills a worker.
GRACE_SECONDS = 30  # After the first worker is ready. Later ones join between iterations.
MOST_LOSSES = 3  # In a row, with no iteration ended. Then the work itself is what kills them.


class Worker:
    """State travels as bytes: arrays from Ray's store would be one piece of memory in all the workers."""

    def build(self, algorithm_class: type, config: Any) -> str:
        """Builds the algorithm, and returns its device. In a constructor, a fault would pass for a loss."""
        self.algorithm = algorithm_class(config=config)
        return self.algorithm.device_name

    def open_store(self) -> rendezvous.Address:
        return rendezvous.open_store()

    def join(self, address: rendezvous.Address, rank: int, size: int) -> None:
        try:
            rendezvous.join(address, rank, size, self.algorithm.config.num_gpus_per_learner > 0)
        except RuntimeError as error:
            raise LostWorkerError(str(error)) from error
        self.algorithm.join(DistributedTeam())

    def iterate(self, counters: Counters, until: int) -> bytes:
        self.algorithm.counters = counters
        return cloudpickle.dumps((counters, self.algorithm.iterate(until)))

    def state(self) -> bytes:
        return pickle.dumps(self.algorithm.training_state())

    def set_state(self, state: bytes) -> None:
        self.algorithm.average = None  # Unless the state has one.
        self.algorithm.set_state(pickle.loads(state))


def worker_resources(threads: int, gpus: float) -> dict[str, float]:
    return {"CPU": float(threads)} | ({"GPU": gpus} if gpus else {})


def worker_bundle(config: Any) -> dict[str, float]:
    """Returns the resources of one worker of this configuration."""
    cpus = config.torch_threads if config.num_cpus_per_learner in ("auto", 0) else config.num_cpus_per_learner
    return worker_resources(cpus, config.num_gpus_per_learner) | config.custom_resources_per_learner


class Workers:
    """The driver's side. `members` are the workers that have joined the team."""

    def __init__(self, driver: Any, config: Any) -> None:
        self._driver, self._config = driver, config.copy(copy_frozen=False)
        self._ahead_of: Counters | None = None  # The counters of the driver's state, once that is behind.
        self._start()

    def _start(self) -> None:
        config = self._config
        resources = worker_bundle(config)
        cpus, gpus = resources.pop("CPU"), resources.pop("GPU", 0)
        kind: Any = ray.remote(num_cpus=cpus, num_gpus=gpus, resources=resources)(Worker)
        self.members: list[Any] = []
        self.devices: list[str] = []
        self._starting = {}
        for number in range(config.workers):
            own = config.for_worker()
            if config.seed is not None:
                own.seed = int(np.random.default_rng([config.seed, number]).integers(2**31))
            actor = kind.remote()
            self._starting[actor.build.remote(type(self._driver), own)] = actor
        self._need_state = True

    def stop(self) -> None:
        for actor in [*self.members, *self._starting.values()]:
            ray.kill(actor)

    def wait_until_ready(self) -> None:
        """Forms the first team."""
        self._with_restarts(self._admit)
        if self._starting:
            say(f"{len(self.members)} of {self._config.workers} workers are up. The rest join when they are")

    def _admit(self) -> None:
        """Forms a new team, if more workers are ready. It waits only while there is none."""
        if not (starting := list(self._starting)):
            return
        if not self.members:
            wait = NodeWait([worker_bundle(self._config)], "a worker", self._config.wait_minutes)
            while not ray.wait(starting, timeout=1)[0]:
                wait.check()
        ready, _ = ray.wait(starting, num_returns=len(starting), timeout=0 if self.members else GRACE_SECONDS)
        if not ready:
            return
        self._fetch_state()
        self.devices += _results(ready)
        self.members += [self._starting.pop(one) for one in ready]
        [address], size = _results([self.members[0].open_store.remote()]), len(self.members)
        _results([one.join.remote(address, rank, size) for rank, one in enumerate(self.members)])
        self._need_state = True

    def iterate(self, until: int) -> Iteration:
        """After a loss, the steps since the driver's state are taken again, so no count ever falls."""
        return self._with_restarts(partial(self._iterate, until))

    def _with_restarts(self, work: Callable[[], T]) -> T:
        """Does the work, and starts all the workers again each time that one is lost."""
        for _ in range(MOST_LOSSES - 1):
            try:
                return work()
            except LOSSES as error:
                self._recover(error)
        try:
            return work()
        except LOSSES as error:
            raise InputError(
                f"workers were lost {MOST_LOSSES} times in a row. The last error: {cause_of(error)}"
            ) from error

    def _iterate(self, until: int) -> Iteration:
        driver = self._driver
        self._admit()
        if self._need_state:
            state = ray.put(pickle.dumps(driver.training_state()))
            _results([one.set_state.remote(state) for one in self.members])
            self._need_state = False
        self._ahead_of = self._ahead_of or replace(driver.counters)
        answers = _results([one.iterate.remote(driver.counters, until) for one in self.members])
        (counters, *_), iterations = zip(*map(pickle.loads, answers), strict=True)
        driver.counters = replace(counters, seconds=driver.counters.seconds)
        return Iteration.joined(iterations)

    def _recover(self, error: Exception) -> None:
        driver = self._driver
        if self._ahead_of:
            driver.counters = replace(self._ahead_of, seconds=driver.counters.seconds)
        warn(f"a worker was lost. All start again, from step {driver.counters.steps:,}. {cause_of(error)}")
        self._ahead_of = None
        self.stop()
        self._start()

    def catch_up(self) -> None:
        """Brings the driver's state up to its counters."""
        while self._ahead_of:
            try:
                self._fetch_state()
            except LOSSES as error:
                until = self._driver.counters.steps
                self._recover(error)
                self.iterate(until)

    def _fetch_state(self) -> None:
        """The first worker's stands for all: they have the same weights, and replay from the same policy."""
        if self._ahead_of:
            [state] = _results([self.members[0].state.remote()])
            self._driver.set_state(pickle.loads(state))
            self._ahead_of, self._need_state = None, False

    def follow_driver(self) -> None:
        """The driver's state has been changed, and is now the one that counts."""
        self._ahead_of, self._need_state = None, True


def _results(calls: Sequence[Any]) -> list[Any]:
    """Raises the first fault to happen, since the other workers may be waiting for the one that had it."""
    pending = list(calls)
    while pending:
        done, pending = ray.wait(pending)
        try:
            ray.get(done)
        except RayTaskError as error:
            if isinstance(error.cause, InputError | DivergedError):
                raise error.cause from None
            if isinstance(error.cause, LostWorkerError):  # Another worker may be about to give the reason.
                _raise_first_cause(pending)
            raise
    return ray.get(list(calls))


def _raise_first_cause(calls: list[Any]) -> None:
    """Raises the error of any of these calls that has failed for a reason of its own."""
    for call in ray.wait(calls, num_returns=len(calls), timeout=2)[0] if calls else ():
        with suppress(LostWorkerError):
            _results([call])


def cause_of(error: Exception) -> str:
    """Returns the message of an error in another process, on one line and without Ray's traceback."""
    message = str(error.cause if isinstance(error, RayTaskError) else error)
    # The indented lines of Ray's messages are ids and addresses.
    return shorten(" ".join(line for line in message.splitlines() if not line.startswith("\t")), 700)

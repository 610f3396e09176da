"""Launches trials on Ray Tune, for plans of runs and for sweeps.

It gives trials their resources, retries them on a cluster, reports progress, watches the wait for nodes, and
stops cleanly at a signal or a full disk.
"""

import errno
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ray import tune
from ray.tune.experiment import Trial

from rllib_parse.rllib.cluster import variables
from rllib_parse.rllib.nodes import NodeWait, has_other_nodes, require_room
from rllib_parse.rllib.workers import worker_resources
from rllib_parse.runs.options import TrainOptions
from rllib_parse.utils.errors import OutputError
from rllib_parse.utils.files import StrPath, writing
from rllib_parse.utils.interrupts import deferring_stop_signals, handling, interrupt
from rllib_parse.utils.types import Settings

Bundle = dict[str, float]  # The resources of one process, such as {"CPU": 1}.

LOST_NODE_RETRIES = 3  # How often a trial is restored by default on a cluster, which may lose nodes.
MAX_PENDING_TRIALS = 16  # The autoscaler adds nodes only for trials that are pending.
TUNE_VARIABLES = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # With that handler, `fit` returns partial results as if complete.
    "TUNE_FORCE_TRIAL_CLEANUP_S": "3",  # Tune would otherwise wait for each trial to end its stage.
}
DISK_ERRORS = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)]


class TrialResources(NamedTuple):
    """What one trial needs from the cluster, and how long it may wait for that."""

    bundles: list[Bundle]
    purpose: str  # For messages, such as "one run".
    wait_minutes: float

    def wait_for_room(self, copies: int) -> None:
        """Blocks until the cluster can hold one such trial, and asks the autoscaler for `copies` of it."""
        require_room(self.bundles, self.purpose, self.wait_minutes, copies)


def run_bundles(options: TrainOptions, driver: Bundle, learner_gpus: float) -> list[Bundle]:
    """Returns a run's bundles in the order that RLlib expects: the driver's, the runners', the learners'."""
    if options.workers:  # The driver works only while the workers wait, so it reserves nothing.
        return [{}, *[worker_resources(options.threads, learner_gpus)] * options.workers]
    runner = {"CPU": 1.0}
    learner = {"GPU": learner_gpus} if learner_gpus else {"CPU": float(options.threads)}
    return [driver, *[runner] * options.env_runners, *[learner] * options.learners]


def launch(
    trainable: Callable[..., object],
    tune_config: tune.TuneConfig,
    run_config: tune.RunConfig,
    *,
    resources_of: Callable[[Settings], TrialResources],
    first_config: Settings,
    metric: str,
    output: StrPath,
    param_space: Settings | None = None,
    retries: int | None = None,
) -> tune.ResultGrid:
    """Runs a Tune experiment on the running Ray.

    Args:
        trainable: The function or `Trainable` class of a trial.
        tune_config: How trials are drawn, scheduled and named.
        run_config: Where Tune keeps its files, and any further callbacks.
        resources_of: Returns a trial's resources from its config.
        first_config: The config of a typical trial, whose resources are awaited while no trial can run.
        metric: The result to print when a trial ends.
        output: The folder that the trials write to, which an error names if its disk is full.
        param_space: Tune's search space, unless `tune_config` has a search algorithm that needs none.
        retries: How often to restore a failed trial. By default, only on a cluster.

    Raises:
        KeyboardInterrupt: After a signal, once Tune has stopped.
        OutputError: If the disk is full.
    """
    if retries is None:
        retries = LOST_NODE_RETRIES if has_other_nodes() else 0
    node_wait = NodeWait(*resources_of(first_config))
    tuner = tune.Tuner(
        tune.with_resources(
            trainable, lambda config: tune.PlacementGroupFactory(resources_of(config).bundles)
        ),
        param_space=param_space,
        tune_config=replace(tune_config, reuse_actors=True),
        run_config=replace(
            run_config,
            callbacks=[*(run_config.callbacks or []), Progress(metric), NodeWatch(node_wait)],
            failure_config=tune.FailureConfig(max_failures=retries),
            verbose=0,
        ),
    )
    return fit(tuner, output)


def fit(tuner: tune.Tuner, output: StrPath) -> tune.ResultGrid:
    """Calls `tuner.fit`. At a signal, it lets Tune record its state and end, and raises `KeyboardInterrupt`.

    A full disk at `output` fails the whole experiment, since it says nothing about one trial's settings.
    """
    # Tune takes SIGUSR1 to mean "stop", from when it has something to record. Windows has no such signal.
    tune_signals = (signal.SIGUSR1,) if hasattr(signal, "SIGUSR1") else ()

    def stop_tune() -> None:
        if tune_signals:
            signal.raise_signal(tune_signals[0])
        else:
            interrupt()

    with (
        variables(TUNE_VARIABLES),
        handling(interrupt, tune_signals),
        deferring_stop_signals(stop_tune) as stop,
    ):
        try:
            results = tuner.fit()
        except Exception as error:
            if not stop.is_set():
                _raise_if_disk_error(error, output)
                _check_writable(output)
                raise
    if stop.is_set():
        raise KeyboardInterrupt
    for failure in results.errors:
        _raise_if_disk_error(failure, output)
    return results


def _raise_if_disk_error(error: BaseException | None, output: StrPath) -> None:
    """Raises `OutputError` if the error, or any of its causes, reports a full or read-only disk."""
    while error:
        for message in DISK_ERRORS:
            if message in str(error):
                raise OutputError(f"{output}: cannot be written: {message}")
        error = error.__cause__ or error.__context__


def _check_writable(output: StrPath) -> None:
    """Writes a byte to a local folder. On a full disk, Tune may fail only at reading its own files back."""
    if os.path.isdir(output):
        with writing(str(output)), tempfile.TemporaryFile(dir=output, buffering=0) as probe:
            probe.write(b"?")


def last_line(error: BaseException) -> str:
    """Returns the last line of a trial's error, which follows the remote traceback."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1][:300]


class Progress(tune.Callback):
    """Prints a line on standard error for each trial that ends."""

    def __init__(self, metric: str) -> None:
        self.metric = metric

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **_: object) -> None:
        score, device = trial.last_result.get(self.metric), trial.last_result.get("device")
        print(f"{trial}: {self.metric} {score}, on {device}", file=sys.stderr, flush=True)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: object) -> None:
        print(f"{trial}: failed", file=sys.stderr, flush=True)


class NodeWatch(tune.Callback):
    """Reports the wait for a node while no trial can run, and ends the experiment if none comes."""

    def __init__(self, wait: NodeWait) -> None:
        self.wait = wait
        self._checked_at = 0.0

    def on_step_end(self, iteration: int, trials: list[Trial], **_: object) -> None:
        statuses = {trial.status for trial in trials}
        if Trial.RUNNING in statuses or Trial.PENDING not in statuses:
            self.wait.reset()
        elif time.monotonic() - self._checked_at > 1:
            self._checked_at = time.monotonic()
            self.wait.check()

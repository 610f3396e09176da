"""Stops Tune tidily, and mends what it forgets when a search goes on."""

import errno
import os
import signal
import tempfile
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, PopulationBasedTraining

from rllib_parse.core.errors import OutputError
from rllib_parse.core.files import writing
from rllib_parse.core.interrupts import handling, interrupt, noting_stops
from rllib_parse.training.engine.cluster import variables

TUNE_VARIABLES = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # With it, `fit` returns what there is as if that were all.
    "TUNE_FORCE_TRIAL_CLEANUP_S": "3",  # A trial would otherwise be waited for until its stage ends.
}
DISK_FAULTS = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)]


def fit(tuner: tune.Tuner, place: object) -> tune.ResultGrid:
    """A signal makes Tune record its state and end, and then raises `KeyboardInterrupt`.

    A full disk at `place` is an error of the whole search, since it says nothing of one trial's settings.
    """
    # Tune takes SIGUSR1 to mean "stop", from when it has something to record.
    with (
        variables(TUNE_VARIABLES),
        handling(interrupt, (signal.SIGUSR1,)),
        noting_stops(lambda: signal.raise_signal(signal.SIGUSR1)) as stop,
    ):
        try:
            results = tuner.fit()
        except Exception as error:
            if not stop.is_set():
                _check_disk(error, place)
                _check_room(place)
                raise
    if stop.is_set():
        raise KeyboardInterrupt
    for failure in results.errors:
        _check_disk(failure, place)
    return results


def _check_room(place: object) -> None:
    """A full disk may show only in that Tune cannot read back what it has just written."""
    if os.path.isdir(str(place)):
        with writing(str(place)), tempfile.TemporaryFile(dir=str(place), buffering=0) as probe:
            probe.write(b"?")


def _check_disk(error: BaseException | None, place: object) -> None:
    while error:
        if fault := next((one for one in DISK_FAULTS if one in str(error)), None):
            raise OutputError(f"{place}: cannot be written: {fault}")
        error = error.__cause__ or error.__context__


class _Movable:
    """A restored searcher makes its trials in the place where the search began, which may have moved."""

    def on_trial_add(self, controller: Any, trial: Any) -> None:
        here = controller and controller._storage
        if here and trial.storage.experiment_fs_path != here.experiment_fs_path:
            for name in ("storage_filesystem", "storage_fs_path", "experiment_dir_name", "_timestamp"):
                setattr(trial.storage, name, getattr(here, name))
            trial.invalidate_json_state()
        super().on_trial_add(controller, trial)  # type: ignore[misc]


class Plain(_Movable, FIFOScheduler):
    pass


class Breeding(_Movable, PopulationBasedTraining):
    pass


class Halving(_Movable, ASHAScheduler):
    """Tune does not store a scheduler, so a resumed one would judge trials against no others."""

    earlier: Mapping[str, list[dict[str, float]]] = {}  # By trial, the results before the search was resumed.

    def set_search_properties(self, *arguments: Any, **keywords: Any) -> bool:
        is_set = super().set_search_properties(*arguments, **keywords)
        for trial_id, results in self.earlier.items():
            self.on_trial_add(None, trial := SimpleNamespace(trial_id=trial_id))
            for result in results:
                self.on_trial_result(None, trial, result)
        return is_set

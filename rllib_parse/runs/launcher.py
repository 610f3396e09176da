"""Stops Tune tidily, at a signal or a full disk."""

import errno
import os
import signal
import tempfile

from ray import tune

from rllib_parse.rllib.cluster import variables
from rllib_parse.utils.errors import OutputError
from rllib_parse.utils.files import writing
from rllib_parse.utils.interrupts import handling, interrupt, noting_stops

TUNE_VARIABLES = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # With it, `fit` returns what there is as if that were all.
    "TUNE_FORCE_TRIAL_CLEANUP_S": "3",  # A trial would otherwise be waited for until its stage ends.
}
DISK_FAULTS = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)]


def fit(tuner: tune.Tuner, place: object) -> tune.ResultGrid:
    """A signal makes Tune record its state and end, and then raises `KeyboardInterrupt`.

    A full disk at `place` is an error of the whole search, since it says nothing of one trial's settings.
    """
    # Tune takes SIGUSR1 to mean "stop", from when it has something to record. Windows has none.
    signals = (signal.SIGUSR1,) if hasattr(signal, "SIGUSR1") else ()
    with (
        variables(TUNE_VARIABLES),
        handling(interrupt, signals),
        noting_stops(lambda: signal.raise_signal(*signals) if signals else interrupt()) as stop,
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

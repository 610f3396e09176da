"""Keeps the result of slow work on disk."""

import hashlib
from collections.abc import Callable
from typing import TypeVar

from rllib_parse.utils.digests import code_digest
from rllib_parse.utils.files import cache_folder

T = TypeVar("T")


def _result(key: str, work: Callable[[], T]) -> T:
    return work()


def remembered(folder: str, file: str, inputs: str, work: Callable[[], T]) -> T:
    """What `work` gives. It is done once for these `inputs` and the code that the source `file` reaches."""
    import joblib

    key = hashlib.sha256(f"{code_digest(file)} {inputs}".encode()).hexdigest()
    try:
        cached = joblib.Memory(cache_folder() / folder, verbose=0).cache(_result, ignore=["work"])
    except OSError:  # The cache is read-only.
        return work()
    return cached(key, work)

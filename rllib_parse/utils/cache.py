"""Keeps the result of slow work on disk."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from rllib_parse.utils.digests import code_digest
from rllib_parse.utils.files import cache_folder

T = TypeVar("T")


def _result(key: str, work: Callable[[], T]) -> T:
    return work()


def _key(file: str, inputs: str) -> str:
    return hashlib.sha256(f"{code_digest(file)} {inputs}".encode()).hexdigest()


def remembered(folder: str, file: str, inputs: str, work: Callable[[], T]) -> T:
    """What `work` gives. It is done once for these `inputs` and the code that the source `file` reaches."""
    import joblib

    try:
        cached = joblib.Memory(cache_folder() / folder, verbose=0).cache(_result, ignore=["work"])
    except OSError:  # The cache is read-only.
        return work()
    return cached(_key(file, inputs), work)


def resumed(folder: str, file: str, inputs: str, work: Callable[[Path], T]) -> T:
    """As `remembered`. `work` may keep its progress in the folder that it is given, until it has finished."""
    saves = cache_folder() / folder / f"unfinished-{_key(file, inputs)}"
    result = remembered(folder, file, inputs, lambda: work(saves))
    shutil.rmtree(saves, ignore_errors=True)
    return result

"""Keeps the result of slow work in the cache."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rllib_parse.core.digests import code_digest
from rllib_parse.core.files import cache_folder, write_text


def cache_path(folder: str, file: str, inputs: str, suffix: str) -> Path:
    """It is named after the `inputs`, and the code of the source `file` that works on them."""
    digest = hashlib.sha256(f"{code_digest(file)} {inputs}".encode()).hexdigest()
    return cache_folder() / folder / f"{digest[:32]}{suffix}"


def remembered(folder: str, file: str, inputs: str, work: Callable[[], Any]) -> Any:
    """What `work` gives, which must be plain JSON. A cache that is damaged or read-only is passed over."""
    path = cache_path(folder, file, inputs, ".json")
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    found = work()
    with suppress(OSError):
        write_text(path, json.dumps(found))
    return found

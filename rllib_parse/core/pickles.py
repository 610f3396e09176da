"""Reads a trusted pickle, of this release or an older one."""

import io
import pickle
from pathlib import Path
from typing import Any

from rllib_parse import migrations
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import reading


class _MigratingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(*migrations.pickled_name(module, name))


def unpickled(path: Path) -> Any:
    """Reads a pickle whose maker is trusted."""
    with reading(path) as data:
        try:
            return _MigratingUnpickler(io.BytesIO(data)).load()
        except ModuleNotFoundError as error:
            raise InputError(f"{error}. Install its package, or put it on PYTHONPATH") from error

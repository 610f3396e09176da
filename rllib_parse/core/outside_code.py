"""Imports the code that a `module:name` refers to. A stored run can name any module, so this is careful."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from rllib_parse.core.run_files import stored_folder_around
from rllib_parse.utils.errors import InputError, escaped


def imported(reference: str, role: str) -> object:
    module, _, name = reference.partition(":")
    try:
        if module not in sys.modules and module.partition(".")[0] != "rllib_parse":
            _check_and_announce(module, f"the {role} {reference!r}")
        return getattr(importlib.import_module(module), name)
    except InputError:
        raise
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot load the {role} {reference!r}: {error}. Install its package, or put it on PYTHONPATH"
        ) from error


def _check_and_announce(module: str, purpose: str) -> None:
    for place in _places_of(module):
        if folder := stored_folder_around(place.absolute()) or stored_folder_around(place.resolve()):
            raise InputError(
                f"{purpose} is code inside the run {folder}, which is never imported. If you trust it, copy "
                "it to a folder of your own, and put that first on PYTHONPATH"
            )
    print(escaped(f"notice: importing {module}, from outside rllib-parse, for {purpose}"), file=sys.stderr)


def _places_of(module: str) -> Iterator[Path]:
    """The files and folders of a module and its packages. Unlike `find_spec`, it runs none of them."""
    folders = [str(Path(one).absolute()) for one in sys.path]
    for part in module.split("."):
        spec = None
        with suppress(ImportError, ValueError):
            spec = PathFinder.find_spec(part, folders)
        if spec is None:
            return
        # A namespace package's own list would be worked out again, from sys.path.
        within = [Path(one, part) for one in folders if Path(one, part).is_dir()]
        yield from [Path(spec.origin)] if spec.origin else ()
        folders = list(map(str, within))

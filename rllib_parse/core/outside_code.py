"""Imports the code that a `module:name` refers to. A stored run can name any module, so this is careful."""

import importlib
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from rllib_parse.core.run_files import stored_folder_around
from rllib_parse.utils.errors import InputError, escaped

_classes: dict[str, type] = {}  # By reference, those that were handed over as objects.
_packages: set[str] = set()  # The top-level modules that references have named.


def reference_to_class(named: type) -> str:
    """Returns `module:Class`. In this process that then names the class, even if it cannot be imported."""
    reference = f"{named.__module__}:{named.__qualname__}"
    _classes[reference] = named
    return reference


def sendable(reference: str) -> type | str:
    """Returns what names the class in another process too: the class itself, if it was given as one."""
    return _classes.get(reference, reference)


def outside_sources() -> list[str]:
    """Returns the file or folder of each module that a reference has named, unless pip installed it."""
    installed = [*site.getsitepackages(), site.getuserbase()]
    sources = []
    for package in sorted(_packages - {"rllib_parse", "__main__"}):
        module = sys.modules.get(package)
        source = next(iter(getattr(module, "__path__", ())), getattr(module, "__file__", None))
        if source and not any(Path(source).is_relative_to(folder) for folder in installed):
            sources.append(str(Path(source).resolve()))
    return sources


def is_defined_in_script(reference: str) -> bool:
    """Returns whether only the process that defined it can import it."""
    return reference.startswith("__main__:") or "<locals>" in reference


def imported(reference: str, role: str) -> object:
    module, _, name = reference.partition(":")
    _packages.add(module.partition(".")[0])
    if reference in _classes:
        return _classes[reference]
    if is_defined_in_script(reference) and not hasattr(sys.modules.get(module), name):
        raise InputError(
            f"cannot load the {role} {reference!r}, which was defined in a script, a notebook or a function. "
            "Put it in a module and give --encoder module:Class, or open a checkpoint with --trust-pickle"
        )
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

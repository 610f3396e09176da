"""Imports the class or object that a reference of the form `module:name` stands for.

A stored run can name any module, and importing a module runs its code. So code inside a run's folder
is never imported, and every first import from outside this package is announced.
"""

import importlib
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from rllib_parse.core.run_files import stored_folder_containing
from rllib_parse.utils.errors import InputError, escaped

_classes: dict[str, type] = {}  # The classes that were passed as objects, by reference.
_packages: set[str] = set()  # The top-level modules that references have named.


def reference_to_class(cls: type) -> str:
    """Returns `module:Class`, and remembers it, so that this process finds even a class it cannot import."""
    reference = f"{cls.__module__}:{cls.__qualname__}"
    _classes[reference] = cls
    return reference


def class_or_reference(reference: str) -> type | str:
    """Returns what to send to another process: the class if it was passed as one, or else the reference."""
    return _classes.get(reference, reference)


def outside_sources() -> list[str]:
    """Returns the file or folder of each module that a reference has named, unless pip installed it."""
    install_folders = [*site.getsitepackages(), site.getuserbase()]
    sources = []
    for package in sorted(_packages - {"rllib_parse", "__main__"}):
        module = sys.modules.get(package)
        package_folders = list(getattr(module, "__path__", ()))
        source = package_folders[0] if package_folders else getattr(module, "__file__", None)
        if source and not any(Path(source).is_relative_to(folder) for folder in install_folders):
            sources.append(str(Path(source).resolve()))
    return sources


def is_defined_in_script(reference: str) -> bool:
    """Returns whether a reference is to something in a script or a function, which cannot be imported."""
    return reference.startswith("__main__:") or "<locals>" in reference


def imported(reference: str, role: str) -> object:
    """Returns the object that `module:name` stands for. `role` is what messages call it, such as "encoder".

    Raises:
        InputError: If it cannot be imported, or its code lies inside a stored run.
    """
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
    except InputError:  # It is a ValueError too, and already has its message.
        raise
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot load the {role} {reference!r}: {error}. Install its package, or put it on PYTHONPATH"
        ) from error


def _check_and_announce(module: str, purpose: str) -> None:
    """Prints a notice that a module is about to be imported. Raises InputError if it lies in a stored run."""
    for path in _source_files(module):
        if folder := stored_folder_containing(path.absolute()) or stored_folder_containing(path.resolve()):
            raise InputError(
                f"{purpose} is code inside the run {folder}, which is never imported. If you trust it, copy "
                "it to a folder of your own, and put that first on PYTHONPATH"
            )
    print(escaped(f"notice: importing {module}, from outside rllib-parse, for {purpose}"), file=sys.stderr)


def _source_files(module: str) -> Iterator[Path]:
    """Yields the files of a module and of its parent packages. Unlike `find_spec`, it runs none of them."""
    search_path = [str(Path(folder).absolute()) for folder in sys.path]
    for part in module.split("."):
        spec = None
        with suppress(ImportError, ValueError):
            spec = PathFinder.find_spec(part, search_path)
        if spec is None:
            return
        if spec.origin:
            yield Path(spec.origin)
        # The spec's own list of folders will not do: a namespace package computes it again from sys.path.
        search_path = [str(Path(folder, part)) for folder in search_path if Path(folder, part).is_dir()]

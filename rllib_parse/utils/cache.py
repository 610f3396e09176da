"""Keeps the result of slow work on disk.

Names for caches, so that none outlives the code that made it.
"""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar

from rllib_parse.utils.files import cache_folder

ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^ *from (rllib_parse[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def code_digest(file: str) -> str:
    """A digest of a source file, and of every file of this package that it imports, directly or not."""
    digest = hashlib.sha256()
    for path in sorted(imported_files(Path(file))):
        digest.update(f"{path.parent.name}/{path.name}\n{_text(path)}".encode())
    return digest.hexdigest()[:16]


def imported_files(path: Path) -> set[Path]:
    """The file itself is among them."""
    found, pending = set(), [path]
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            pending += _direct_imports(path)
    return found


@cache
def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@cache
def _direct_imports(path: Path) -> list[Path]:
    """A pattern finds them, since parsing every file would slow each start."""
    return [file for found in _IMPORT.findall(_text(path)) for file in _files_named(*found) if file.is_file()]


def _files_named(module: str, names: str) -> Iterator[Path]:
    place = ROOT.joinpath(*module.split("."))
    if place.is_dir():
        yield from (place / f"{name}.py" for name in re.findall(r"\w+", names))
    else:
        yield place.with_suffix(".py")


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

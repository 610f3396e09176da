"""A disk cache for slow work, keyed by the source code that does the work.

Each key includes a digest of a source file and of all that it imports from this package, so that no entry
outlives the code that made it.
"""

import hashlib
import re
import shutil
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar

from rllib_parse.utils.files import cache_folder

T = TypeVar("T")

ROOT = Path(__file__).parents[2]  # The folder that holds the package.
_IMPORT = re.compile(r"^ *from (rllib_parse[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def disk_cached(folder: str, file: str, inputs: str, work: Callable[[], T]) -> T:
    """Returns the result of `work`, from the disk cache if it has been computed before.

    Args:
        folder: The subfolder of the cache to use.
        file: The source file that does the work. A change to it, or to what it imports, gives a new key.
        inputs: Text that identifies everything else that the result depends on.
        work: Computes the result.
    """
    import joblib

    try:
        cached_result = joblib.Memory(cache_folder() / folder, verbose=0).cache(_result, ignore=["work"])
    except OSError:  # The cache is read-only.
        return work()
    return cached_result(_key(file, inputs), work)


def resumed(folder: str, file: str, inputs: str, work: Callable[[Path], T]) -> T:
    """Returns a cached result as `disk_cached` does, for work that is long enough to need checkpoints.

    `work` receives a folder in which to keep its progress. The folder is deleted once it has finished.
    """
    progress_folder = cache_folder() / folder / f"unfinished-{_key(file, inputs)}"
    result = disk_cached(folder, file, inputs, lambda: work(progress_folder))
    shutil.rmtree(progress_folder, ignore_errors=True)
    return result


# The one function that joblib caches, by `key` alone. Joblib empties the cache if its source changes.
def _result(key: str, work: Callable[[], T]) -> T:
    return work()


def _key(file: str, inputs: str) -> str:
    return hashlib.sha256(f"{code_digest(file)} {inputs}".encode()).hexdigest()


@cache
def code_digest(file: str) -> str:
    """Returns a digest of a source file, and of every file of the package that it imports at any depth."""
    digest = hashlib.sha256()
    for path in sorted(imported_files(Path(file))):
        digest.update(f"{path.parent.name}/{path.name}\n{_source(path)}".encode())
    return digest.hexdigest()[:16]


def imported_files(path: Path) -> set[Path]:
    """Returns `path`, and every file of the package that it imports at any depth."""
    visited, pending = set(), [path]
    while pending:
        file = pending.pop()
        if file not in visited:
            visited.add(file)
            pending += _direct_imports(file)
    return visited


@cache
def _source(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@cache
def _direct_imports(path: Path) -> list[Path]:
    """Returns the package's files that `path` imports. A regex finds them: parsing would slow each start."""
    return [
        file
        for module, names in _IMPORT.findall(_source(path))
        for file in _candidate_files(module, names)
        if file.is_file()
    ]


def _candidate_files(module: str, names: str) -> Iterator[Path]:
    """Yields the files that `from module import names` may refer to."""
    module_path = ROOT.joinpath(*module.split("."))
    if module_path.is_dir():
        yield from (module_path / f"{name}.py" for name in re.findall(r"\w+", names))
    else:
        yield module_path.with_suffix(".py")

"""Checkpoints at an address, such as s3://bucket/name. They pass through a local folder."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyarrow import fs

from rllib_parse.utils.files import StrPath


def _located(path: StrPath, filesystem: fs.FileSystem | None) -> tuple[fs.FileSystem, str]:
    if filesystem is None and "://" in str(path):
        return fs.FileSystem.from_uri(path)
    return filesystem or fs.LocalFileSystem(), str(path)


@contextmanager
def written_to(path: StrPath, filesystem: fs.FileSystem | None = None) -> Iterator[tuple[Path, str]]:
    """A local folder whose contents end up at `path`, and the name that opens them there."""
    found, place = _located(path, filesystem)
    if isinstance(found, fs.LocalFileSystem):
        yield Path(place).resolve(), str(Path(place).resolve())
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder), str(path)
        found.create_dir(place)
        fs.copy_files(folder, place, destination_filesystem=found, use_threads=False)


@contextmanager
def read_from(path: StrPath, filesystem: fs.FileSystem | None = None) -> Iterator[Path]:
    """A local folder with the contents of `path`."""
    found, place = _located(path, filesystem)
    if isinstance(found, fs.LocalFileSystem):
        yield Path(place).resolve()
        return
    with tempfile.TemporaryDirectory() as folder:
        fs.copy_files(place, folder, source_filesystem=found, use_threads=False)
        yield Path(folder)

"""Checks and writes the files that a user names with --out.

They are checked before the work starts. Writing respects links, pipes, devices and permissions.
"""

import io
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rllib_parse.utils.errors import InputError, OutputError
from rllib_parse.utils.files import OTHER_WORKBOOKS, WORKBOOKS, StrPath, atomically, output_folder, writing


def output_file(path: StrPath, inputs: Iterable[object] = (), is_table: bool = False) -> Path:
    """Returns an output path, after checking that it can be written and is not one of the `inputs`.

    Inputs that are not paths are ignored. The name may end in .xlsx only if the output `is_table`.
    """
    target = Path(path).expanduser()
    suffix = target.suffix.lower()
    if suffix in WORKBOOKS + OTHER_WORKBOOKS and not (is_table and suffix == ".xlsx"):
        form = "as .csv, .tsv or .xlsx" if is_table else "as text"
        raise InputError(f"{path}: this is written {form}, and not as a {suffix} workbook. Give another name")
    with writing(path):
        if target.is_dir():
            raise OutputError(f"{path}: cannot be written: it is a folder. Give a file as --out")
        if not target.exists():
            output_folder(Path(os.path.realpath(target)).parent, named=path)
        elif not os.access(target, os.W_OK):
            raise OutputError(f"{path}: cannot be written: it is read-only")
    if target.is_file() and any(is_same_file(target, source) for source in inputs):
        raise InputError(f"{path} is an input, and would be lost. Give another --out")
    return target


def output_files(folder: StrPath | None, names: Iterable[str], inputs: Iterable[object]) -> list[Path]:
    """Returns the named files of an output folder, checked by `output_file`, or none if `folder` is None."""
    if not folder:
        return []
    checked_folder = output_folder(folder)
    sources = list(inputs)
    return [output_file(checked_folder / name, sources) for name in names]


def is_same_file(target: Path, other: object) -> bool:
    """Returns whether `other` is a path to `target`, under any spelling and through any links."""
    if not isinstance(other, str | os.PathLike):
        return False
    path = os.path.expanduser(other)
    if os.path.exists(path) and target.exists():
        return target.samefile(path)
    return os.path.realpath(path) == os.path.realpath(target)


@contextmanager
def saving(path: StrPath) -> Iterator[io.BytesIO]:
    """Yields a buffer, and writes it to `path` if the block succeeds.

    A symbolic link is followed. An ordinary file is replaced atomically and keeps its permissions, so that a
    failure loses nothing. What replacing would break, such as a pipe, a device or a hard link, is written in
    place.
    """
    target = Path(path).expanduser()
    with writing(path):
        buffer = io.BytesIO()
        yield buffer
        real_path = Path(os.path.realpath(target))
        if target.exists() and not _can_be_replaced(target.stat(), real_path.parent):
            target.write_bytes(buffer.getbuffer())
            return
        with atomically(real_path) as scratch, scratch.open("wb") as file:
            if target.exists():
                if scratch.stat().st_gid != target.stat().st_gid:
                    os.chown(scratch, -1, target.stat().st_gid)
                shutil.copystat(target, scratch)
            file.write(buffer.getbuffer())


def _can_be_replaced(status: os.stat_result, folder: Path) -> bool:
    """Returns whether a new file can take this one's place, with the same type, links, owner and group."""
    is_ours = os.name == "nt" or (
        status.st_uid == os.geteuid() and status.st_gid in (os.getegid(), *os.getgroups())
    )
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and is_ours and os.access(folder, os.W_OK)


def write_output(path: StrPath, text: str) -> None:
    """Writes `text` as UTF-8, as `saving` does."""
    with saving(path) as buffer:
        buffer.write(text.encode())

"""Reading users' text files, writing atomically, and the cache's place."""

import gzip
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from rllib_parse.utils.errors import InputError, OutputError, warn

StrPath = str | os.PathLike[str]
SCRATCH = ".partial-"  # How the name of an unfinished file or folder starts.
WORKBOOKS, OTHER_WORKBOOKS = (".xlsx", ".xlsm"), (".xls", ".ods", ".numbers")
WESTERN = "Windows-1252"


def cache_folder() -> Path:
    return Path(os.environ.get("RLLIB_PARSE_CACHE") or platformdirs.user_cache_dir("rllib-parse"))


def read_bytes(path: StrPath) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def check_encoding(encoding: str | None) -> str | None:
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise InputError(
            f"unknown --encoding {encoding!r}: give a name such as cp1251 or shift-jis"
        ) from None
    return encoding


def decoded(data: bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """The text, and the encoding that it proved to have.

    `encoding` is for text that does not show itself to be Unicode, so one command can take files of both
    kinds. What the library guesses beyond the encodings that it is given is refused.
    """
    from bs4.dammit import UnicodeDammit

    if not data:  # The library would log that as a failure.
        return "", "utf-8"
    # Seven-bit text, such as ISO-2022-JP, would pass for UTF-8.
    named = [encoding] if check_encoding(encoding) and encoding and data.isascii() else []
    found = UnicodeDammit(data, named, user_encodings=["utf-8", other := encoding or WESTERN])
    text, used = found.unicode_markup or "", str(found.original_encoding or "utf-8").lower()
    if "\0" in text:
        raise InputError(f"{name}: found a binary file, not text. If it is UTF-16, see --encoding")
    if text and used not in ("utf-8", other.lower(), found.detector.sniffed_encoding):
        raise InputError(
            f"{name}: this is not {other} text, nor Unicode: it may be binary, or see --encoding"
        )
    if not encoding and used == WESTERN.lower():
        warn(f"{name}: not UTF-8; reading the file as {WESTERN}. If that is wrong, give --encoding")
    return text, used


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of a file, gzipped or not, with every line ending as a newline."""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{name}: a damaged gzip file: {error}") from error
    text, _ = decoded(data, name, encoding)
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    # A lone carriage return ends a line only in a file whose lines mostly end so.
    text = text.replace("\r", "\n" if text.count("\r") > text.count("\n") else " ")
    return text.replace("\n\ufeff", "\n")  # Joining files leaves their byte-order marks inside.


def read_text(path: StrPath, encoding: str | None = None) -> str:
    return decode(read_bytes(path), str(path), encoding)


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    """Names `path` in whatever the system refuses."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        is_file = isinstance(error, FileExistsError | NotADirectoryError)
        cause = "a file stands where a folder is needed" if is_file else error.strerror or error
        raise OutputError(f"{path}: cannot be written: {cause}") from error


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a scratch path for a file or a new folder, and moves it to `path` if the block succeeds."""
    scratch = path.parent / f"{SCRATCH}{uuid.uuid4().hex[:8]}-{path.name[-200:]}"
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            os.replace(scratch, path)
    finally:
        with suppress(OSError):
            shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def output_folder(path: StrPath, named: StrPath | None = None) -> Path:
    """The folder that a user has named as --out, or that of the file so `named`.

    It is checked now, and not after minutes of work.
    """
    folder = Path(path).expanduser()
    nearest = next(one for one in (folder.absolute(), *folder.absolute().parents) if one.exists())
    if not nearest.is_dir():
        raise OutputError(f"{named or path}: cannot be written: {nearest.name} is a file, and not a folder")
    if not os.access(nearest, os.W_OK):
        raise OutputError(f"{named or path}: cannot be written: {nearest} is read-only")
    return folder


def json_text(value: object) -> str:
    """Strict JSON, which has no NaN or infinity: the one becomes null, and the other "Infinity"."""
    plain = json.loads(json.dumps(value), parse_constant=lambda name: None if name == "NaN" else name)
    return json.dumps(plain, indent=1)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Names a stored file or folder in whatever goes wrong with reading it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error
    except Exception as error:
        raise InputError(
            f"{path}: missing or damaged ({type(error).__name__}: {str(error)[:200]})"
        ) from error


@contextmanager
def reading(path: Path) -> Iterator[bytes]:
    with naming(path):
        yield path.read_bytes()

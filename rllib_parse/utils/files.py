"""File helpers: decoding users' text, atomic writes, errors that name their file, and the cache's folder."""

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
SCRATCH = ".partial-"  # The prefix of the name of a file or folder that is still being written.
WORKBOOKS = (".xlsx", ".xlsm")  # The spreadsheet formats that can be read.
OTHER_WORKBOOKS = (".xls", ".ods", ".numbers")  # Those that are recognised only in order to be refused.
FALLBACK_ENCODING = "Windows-1252"
GZIP_MAGIC = b"\x1f\x8b"


def cache_folder() -> Path:
    """Returns the folder for downloads, compiled code and cached results."""
    return Path(os.environ.get("RLLIB_PARSE_CACHE") or platformdirs.user_cache_dir("rllib-parse"))


def read_bytes(path: StrPath) -> bytes:
    """Returns a file's contents. Raises `InputError` if it cannot be read."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def check_encoding(encoding: str | None) -> str | None:
    """Returns `encoding` unchanged. Raises `InputError` if Python knows no such text encoding."""
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise InputError(
            f"unknown --encoding {encoding!r}: give a name such as cp1251 or shift-jis"
        ) from None
    return encoding


def decoded(data: bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """Returns the text of `data`, and the encoding that it proved to have. `name` is for messages.

    A byte-order mark or valid UTF-8 takes precedence over `encoding`, so one command can take both Unicode
    and legacy files. Any other encoding that the detector guesses is refused with an `InputError`.
    """
    from bs4.dammit import UnicodeDammit

    if not data:  # The detector would log that as a failure.
        return "", "utf-8"
    check_encoding(encoding)
    fallback = encoding or FALLBACK_ENCODING
    # Seven-bit text, such as ISO-2022-JP, would pass for UTF-8, so there the user's encoding comes first.
    tried_first = [encoding] if encoding and data.isascii() else []
    detection = UnicodeDammit(data, tried_first, user_encodings=["utf-8", fallback])
    text = detection.unicode_markup or ""
    used = str(detection.original_encoding or "utf-8").lower()
    if "\0" in text:
        raise InputError(f"{name}: found a binary file, not text. If it is UTF-16, see --encoding")
    if text and used not in ("utf-8", fallback.lower(), detection.detector.sniffed_encoding):
        raise InputError(
            f"{name}: this is not {fallback} text, nor Unicode: it may be binary, or see --encoding"
        )
    if not encoding and used == FALLBACK_ENCODING.lower():
        warn(f"{name}: not UTF-8; reading the file as {FALLBACK_ENCODING}. If that is wrong, give --encoding")
    return text, used


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Returns the text of a file's bytes, gzipped or not, with every line ending turned into a newline."""
    if data.startswith(GZIP_MAGIC):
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
    """Returns the text of a user's file, decoded as by `decode`."""
    return decode(read_bytes(path), str(path), encoding)


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    """Turns any `OSError` in the block into an `OutputError` that names `path`."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        cause = error.strerror or error
        if isinstance(error, FileExistsError | NotADirectoryError):
            cause = "a file stands where a folder is needed"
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
            if scratch.is_dir():
                shutil.rmtree(scratch)
            else:
                scratch.unlink()


def write_text(path: Path, text: str) -> None:
    """Writes a UTF-8 file atomically."""
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def output_folder(path: StrPath, named: StrPath | None = None) -> Path:
    """Returns an output folder, after checking that it can be written or created.

    Commands call it first, so that they do not fail after minutes of work. If the user asked for a file in
    this folder, `named` is that file, and errors name it.
    """
    folder = Path(path).expanduser()
    absolute = folder.absolute()
    nearest = next(ancestor for ancestor in (absolute, *absolute.parents) if ancestor.exists())
    if not nearest.is_dir():
        raise OutputError(f"{named or path}: cannot be written: {nearest.name} is a file, and not a folder")
    if not os.access(nearest, os.W_OK):
        raise OutputError(f"{named or path}: cannot be written: {nearest} is read-only")
    return folder


def json_text(value: object) -> str:
    """Returns `value` as strict JSON, in which NaN becomes null, and infinity the string "Infinity"."""
    plain = json.loads(json.dumps(value), parse_constant=lambda name: None if name == "NaN" else name)
    return json.dumps(plain, indent=1)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turns any error in the block into an `InputError` that names the stored file or folder being read."""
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
    """Yields a stored file's bytes. Any error in the block becomes an `InputError` that names the file."""
    with naming(path):
        yield path.read_bytes()

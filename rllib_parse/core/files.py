"""Reading users' text files, writing atomically, and the cache's place."""

import codecs
import gzip
import json
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from rllib_parse.core.errors import InputError, warn

StrPath = str | os.PathLike[str]


def cache_folder() -> Path:
    return Path(os.environ.get("RLLIB_PARSE_CACHE") or platformdirs.user_cache_dir("rllib-parse"))


def read_bytes(path: StrPath) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def decode(data: bytes, name: str) -> str:
    """The text of a file, gzipped or not, with every line ending as a newline."""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{name}: a damaged gzip file: {error}") from error
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not utf16 and b"\0" in data:
        raise InputError(f"{name}: found a binary file (or UTF-16 with no byte-order mark), not text")
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        if utf16:
            raise InputError(f"{name}: damaged UTF-16 text: {error.reason}") from error
        # Windows-1252 is Latin-1 with more printable characters, but leaves five bytes undefined.
        encoding = "Windows-1252" if set(data).isdisjoint(b"\x81\x8d\x8f\x90\x9d") else "Latin-1"
        line = data.count(b"\n", 0, error.start) + 1
        warn(f"{name}, line {line}: not UTF-8; reading the file as {encoding}")
        text = data.decode(encoding)
    # Joining files leaves their byte-order marks at the start of lines.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def read_text(path: StrPath) -> str:
    return decode(read_bytes(path), str(path))


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a scratch path for a file or a new folder, and moves it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_output(path: StrPath, text: str, *inputs: object) -> None:
    """Writes the file that a user has named as --out, unless it is one of the `inputs`."""
    target = Path(path).expanduser()
    if any(isinstance(one, str | Path) and Path(one).resolve() == target.resolve() for one in inputs):
        raise InputError(f"{path} is an input, and would be lost. Give another file as --out")
    try:
        write_text(target, text)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def escaped(text: str) -> str:
    """Shows control characters but tab and newline as escapes, so that no word can drive a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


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

"""Reads word vectors in GloVe's text format, and reduces them as the paper does."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from rllib_parse.data import downloads
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import decoded
from rllib_parse.utils.progress import waiting

SAMPLED_ROWS, SAMPLED_BYTES = 100, 1 << 20  # The file may hold gigabytes, so its start decides its form.


def load_vectors(source: str, words: Sequence[str], size: int, encoding: str | None = None) -> np.ndarray:
    """[words + 1, size]: the principal components of the words' vectors, padded with zeros if too few.

    A word that the file lacks, as spelt and in lower case, gets the file's mean vector. So does the last
    row, which is for unknown words.
    """
    path, member = downloads.glove() if source == "glove" else (Path(source).expanduser(), None)
    found, mean = read_vectors(path, {*words, *(word.lower() for word in words)}, member, encoding)
    rows = [found.get(word, found.get(word.lower())) for word in words]
    known = np.array([row for row in rows if row is not None])
    if not len(known):
        raise InputError(f"{path}: it has none of the grammar's words")
    if lacking := len(rows) - len(known):
        warn(f"{path}: {lacking} of the grammar's {len(rows)} words have no vector, and get the mean one")
    axes = np.linalg.svd(known - known.mean(0), full_matrices=False)[2][:size]
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(1)])[:, None]  # SVD leaves signs open.
    reduced = (np.array([mean if row is None else row for row in [*rows, None]]) - known.mean(0)) @ axes.T
    return np.pad(reduced, ((0, 0), (0, size - len(axes)))).astype(np.float32)


def read_vectors(
    path: Path, wanted: set[str], member: str | None = None, encoding: str | None = None
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The vectors of the wanted words, and the mean of all. Only those stay in memory."""
    found: dict[str, np.ndarray] = {}
    total: Any = 0
    count = odd = first_odd = 0
    with _lines(path, member, encoding) as lines, waiting("Reading word vectors") as show:
        rows = ((number, _fields(line)) for number, line in enumerate(lines, 1) if line.strip())
        top = list(islice(rows, SAMPLED_ROWS))
        size, has_header = _size([fields for _, fields in top])
        for number, fields in chain(top[has_header:], rows):
            if (vector := _vector(fields, size)) is None:
                odd, first_odd = odd + 1, first_odd or number
                continue
            total, count = total + vector, count + 1
            if (word := " ".join(fields[:-size])) in wanted:
                found.setdefault(word, vector)
            if not count % 10_000:
                show(description=f"Reading word vectors: {count:,}")
    expected = f"{path}, line {first_odd}: expected a word and {size or 'some'} numbers"
    if odd > count:
        raise InputError(expected)
    if not count:
        raise InputError(f"{path}: no word vectors were found")
    if odd:
        warn(f"{expected}. Such rows were skipped: {odd:,} of {odd + count:,}")
    return found, total / count


def _fields(line: str) -> list[str]:
    return list(filter(None, line.rstrip("\r\n").replace("\t", " ").split(" ")))


def _size(rows: list[list[str]]) -> tuple[int, bool]:
    """The length of a vector, and whether the first row is word2vec's header."""
    if rows and re.fullmatch(r"[0-9]+ [1-9][0-9]{0,5}", " ".join(rows[0])):
        return int(rows[0][1]), True
    return mode(list(map(_count_numbers, rows)) or [0]), False


def _vector(fields: list[str], size: int) -> np.ndarray | None:
    """None for an odd row: one with no word, too few or too many numbers, or bytes that are no text."""
    if not 0 < size < len(fields) or any("\ufffd" in part for part in fields[:-size]):
        return None
    if _count_numbers(fields[:-size]) and "." in fields[-size - 1]:
        return None
    try:
        vector = np.array(fields[-size:], float)
    except ValueError:
        return None
    return vector if (np.abs(vector) < 1e30).all() else None


def _count_numbers(fields: list[str]) -> int:
    for count, text in enumerate(reversed(fields[1:])):
        try:
            float(text)
        except ValueError:
            return count
    return len(fields) - 1


@contextmanager
def _lines(path: Path, member: str | None, encoding: str | None) -> Iterator[Iterator[str]]:
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            if stream.peek(4).startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(member or _only_member(archive, path)))
            elif stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(stream))
            start = stream.read(SAMPLED_BYTES)
            stream.seek(0)
            if len(start) == SAMPLED_BYTES and b"\0" not in start:  # It must not end inside a character.
                start = start.rpartition(b"\n")[0]
            used = decoded(start, str(path), encoding)[1]
            text = stack.enter_context(io.TextIOWrapper(stream, used, errors="replace"))
            yield (line.removeprefix("\ufeff") for line in text)
    except (OSError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def _only_member(archive: zipfile.ZipFile, path: Path) -> str:
    names = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
    ]
    if len(names) != 1:
        raise InputError(
            f"{path}: it holds {len(names)} files ({', '.join(names[:6])}); unpack the one to use"
        )
    return names[0]

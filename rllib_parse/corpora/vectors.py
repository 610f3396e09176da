"""Reads word vectors in GloVe's text format, and reduces them as the paper does."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from rllib_parse.core.errors import InputError, warn
from rllib_parse.corpora import downloads


def load_vectors(source: str, words: Sequence[str], size: int) -> np.ndarray:
    """[words + 1, size]: the principal components of the words' vectors, padded with zeros if too few.

    A word that the file lacks, as spelt and in lower case, gets the file's mean vector. So does the last
    row, which is for unknown words.
    """
    path, member = downloads.glove() if source == "glove" else (Path(source).expanduser(), None)
    found, mean = read_vectors(path, {*words, *(word.lower() for word in words)}, member)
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
    path: Path, wanted: set[str], member: str | None = None
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The vectors of the wanted words, and the mean of all. Only those stay in memory."""
    found: dict[str, np.ndarray] = {}
    total: Any = 0
    size = count = 0
    with _lines(path, member) as lines:
        for number, line in enumerate(lines, 1):
            fields = line.strip("\r\n\t ").replace("\t", " ").split(" ")
            if fields == [""] or (not size and len(fields) == 2 and "".join(fields).isdigit()):
                size = size or int(fields[-1] or 0)  # A blank line, or word2vec's header.
                continue
            size = size or _count_numbers(fields)
            try:
                vector = np.array(fields[-size:], float)
            except ValueError:
                vector = np.array([np.nan])
            if not 0 < size < len(fields) or not np.isfinite(vector).all():
                raise InputError(f"{path}, line {number}: expected a word and {size or 'some'} numbers")
            total, count = total + vector, count + 1
            if (word := " ".join(fields[:-size])) in wanted:
                found.setdefault(word, vector)
    if not count:
        raise InputError(f"{path}: no word vectors were found")
    return found, total / count


def _count_numbers(fields: list[str]) -> int:
    for count, text in enumerate(reversed(fields[1:])):
        try:
            float(text)
        except ValueError:
            return count
    return len(fields) - 1


@contextmanager
def _lines(path: Path, member: str | None) -> Iterator[IO[str]]:
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            if stream.peek(4).startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(member or _only_member(archive, path)))
            elif stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(stream))
            utf16 = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            yield stack.enter_context(io.TextIOWrapper(stream, "utf-16" if utf16 else "utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: not UTF-8 text; save the vectors as that, in GloVe's text format"
        ) from error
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

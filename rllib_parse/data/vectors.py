"""Reads word vectors in GloVe's or word2vec's text format, and reduces them by PCA, as the paper does."""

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
from typing import IO

import numpy as np

from rllib_parse.data import downloads
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import decoded
from rllib_parse.utils.progress import waiting

# A file may hold gigabytes, so the vectors' length and the text's encoding are judged from its start.
SAMPLED_ROWS = 100
SAMPLED_BYTES = 1 << 20
ZIP_MAGIC, GZIP_MAGIC = b"PK\x03\x04", b"\x1f\x8b"


def load_vectors(source: str, words: Sequence[str], size: int, encoding: str | None = None) -> np.ndarray:
    """Returns [words + 1, size]: the words' vectors, projected on their principal components.

    `source` is a path, or "glove" to download GloVe. If there are fewer than `size` components, the rest are
    zeros. A word that the file lacks, both as spelt and in lower case, gets the file's mean vector. So does
    the last row, which is for unknown words.
    """
    path, member = downloads.glove() if source == "glove" else (Path(source).expanduser(), None)
    vectors, file_mean = read_vectors(path, {*words, *(word.lower() for word in words)}, member, encoding)
    rows = [vectors.get(word, vectors.get(word.lower())) for word in words]
    known = np.array([row for row in rows if row is not None])
    if not len(known):
        raise InputError(f"{path}: it has none of the grammar's words")
    if missing_count := len(rows) - len(known):
        warn(
            f"{path}: {missing_count} of the grammar's {len(rows)} words have no vector, and get the mean one"
        )

    centre = known.mean(0)
    components = np.linalg.svd(known - centre, full_matrices=False)[2][:size]
    # An SVD leaves each component's sign open. Making its largest element positive fixes it.
    largest = components[np.arange(len(components)), np.abs(components).argmax(1)]
    components *= np.sign(largest)[:, None]
    table = np.array([file_mean if row is None else row for row in [*rows, None]])
    reduced = (table - centre) @ components.T
    return np.pad(reduced, ((0, 0), (0, size - len(components)))).astype(np.float32)


def read_vectors(
    path: Path, wanted: set[str], member: str | None = None, encoding: str | None = None
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Returns the vectors of the wanted words, and the mean of all the file's. No others are kept in memory.

    The file may be compressed. `member` names the file to read in a zip archive. Malformed rows are skipped
    with a warning, unless they are the majority, which raises InputError.
    """
    vectors: dict[str, np.ndarray] = {}
    vector_sum = np.zeros(())
    valid_count = malformed_count = first_malformed_line = 0
    with _open_lines(path, member, encoding) as lines, waiting("Reading word vectors") as update_bar:
        rows = ((number, _split_fields(line)) for number, line in enumerate(lines, 1) if line.strip())
        first_rows = list(islice(rows, SAMPLED_ROWS))
        size, has_header = _detect_size([fields for _, fields in first_rows])
        if has_header:
            del first_rows[0]
        for number, fields in chain(first_rows, rows):
            vector = _parse_vector(fields, size)
            if vector is None:
                malformed_count += 1
                first_malformed_line = first_malformed_line or number
                continue
            vector_sum = vector_sum + vector
            valid_count += 1
            word = " ".join(fields[:-size])
            if word in wanted:
                vectors.setdefault(word, vector)
            if valid_count % 10_000 == 0:
                update_bar(description=f"Reading word vectors: {valid_count:,}")
    message = f"{path}, line {first_malformed_line}: expected a word and {size or 'some'} numbers"
    if malformed_count > valid_count:
        raise InputError(message)
    if not valid_count:
        raise InputError(f"{path}: no word vectors were found")
    if malformed_count:
        warn(f"{message}. Such rows were skipped: {malformed_count:,} of {malformed_count + valid_count:,}")
    return vectors, vector_sum / valid_count


def _split_fields(line: str) -> list[str]:
    """Splits at spaces and tabs only, since a word may contain other white space."""
    return list(filter(None, line.rstrip("\r\n").replace("\t", " ").split(" ")))


def _detect_size(rows: list[list[str]]) -> tuple[int, bool]:
    """Returns the length of a vector, and whether the first row is word2vec's header."""
    if not rows:
        return 0, False
    if re.fullmatch(r"[0-9]+ [1-9][0-9]{0,5}", " ".join(rows[0])):
        return int(rows[0][1]), True
    return mode(map(_count_trailing_numbers, rows)), False


def _parse_vector(fields: list[str], size: int) -> np.ndarray | None:
    """Returns a row's vector, or None if it has no word, undecodable bytes, or not `size` finite numbers."""
    if not 0 < size < len(fields):
        return None
    word_fields = fields[:-size]
    if any("\ufffd" in field for field in word_fields):
        return None
    # A word may contain spaces, and even end in an integer, but a decimal there is one number too many.
    if _count_trailing_numbers(word_fields) and "." in word_fields[-1]:
        return None
    try:
        vector = np.array(fields[-size:], float)
    except ValueError:
        return None
    return vector if (np.abs(vector) < 1e30).all() else None


def _count_trailing_numbers(fields: list[str]) -> int:
    """Counts the numbers at the end of a row. The first field is always taken for a word."""
    for count, text in enumerate(reversed(fields[1:])):
        try:
            float(text)
        except ValueError:
            return count
    return len(fields) - 1


@contextmanager
def _open_lines(path: Path, member: str | None, encoding: str | None) -> Iterator[Iterator[str]]:
    """Opens a plain, gzip or zip file as lines of text. Any failure to read it raises InputError."""
    try:
        with ExitStack() as stack:
            raw_file = stack.enter_context(path.open("rb"))
            file: IO[bytes] | gzip.GzipFile = raw_file
            if raw_file.peek(len(ZIP_MAGIC)).startswith(ZIP_MAGIC):
                archive = stack.enter_context(zipfile.ZipFile(raw_file))
                file = stack.enter_context(archive.open(member or _only_member(archive, path)))
            elif raw_file.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC):
                file = stack.enter_context(gzip.open(raw_file))
            sample = file.read(SAMPLED_BYTES)
            file.seek(0)
            if len(sample) == SAMPLED_BYTES and b"\0" not in sample:  # It must not end inside a character.
                sample = sample.rpartition(b"\n")[0]
            _, detected_encoding = decoded(sample, str(path), encoding)
            text = stack.enter_context(io.TextIOWrapper(file, detected_encoding, errors="replace"))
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

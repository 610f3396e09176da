"""Turns what `--corpus` names into files."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rllib_parse.corpora import downloads
from rllib_parse.errors import InputError, warn
from rllib_parse.files import read_bytes

SAMPLE = Path(__file__).parent / "data" / "sample.mrg"
TREEBANK_SUFFIXES = (".mrg", ".ptb", ".penn", ".tree", ".trees", ".txt")
_PAPERWORK = re.compile(r"README|LICEN[CS]E", re.IGNORECASE)


class Document(NamedTuple):
    name: str
    data: bytes
    source: str


def corpus_names() -> list[str]:
    return ["sample", "open", "wsj-sample", *downloads.catalogue()]


def find_documents(corpus: Iterable[str]) -> list[Document]:
    """A corpus name wins over a path of the same spelling, which can be given as `./name`."""
    documents = []
    for entry in corpus:
        if entry == "open":
            documents += find_documents(["masc", "gum"])
        elif entry == "wsj-sample":
            documents += [Document(name, data, entry) for name, data in downloads.wsj_sample()]
        else:
            documents += [Document(str(path), read_bytes(path), Path(entry).name) for path in _files(entry)]
    return documents


def _files(entry: str) -> list[Path]:
    if entry == "sample":
        return [SAMPLE]
    if source := downloads.catalogue().get(entry):
        if not source.treebank:
            hint = ". Use it with --env dependency" * ("CoNLL-U" in source.holds)
            raise InputError(f"the corpus {entry!r} holds {source.holds}, not constituency trees{hint}")
        folder = downloads.fetch_corpus(entry)
        return [folder / name for name in sorted(source.files) if re.search(source.treebank, name)]
    return files_at(entry, TREEBANK_SUFFIXES)


def files_at(entry: str, suffixes: tuple[str, ...]) -> list[Path]:
    """A file, whatever its name, or those under a folder that have one of the suffixes."""
    path = Path(entry).expanduser()
    if not entry or not path.exists():
        raise InputError(
            f"{entry}: no such file or folder, and not a corpus name ({', '.join(corpus_names())})"
        )
    return _treebank_files(path, suffixes) if path.is_dir() else [path]


def _treebank_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    def unreadable(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    found, others, visited = [], Counter[str](), set()
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in names:
            if name.startswith(".") or _PAPERWORK.match(name):
                continue
            suffix = Path(name.lower().removesuffix(".gz")).suffix
            if suffix in suffixes:
                found.append(Path(parent, name))
            else:
                others[suffix or "no suffix"] += 1
    listing = ", ".join(f"{count} with {suffix}" for suffix, count in sorted(others.items()))
    if not found:
        raise InputError(f"{folder}: no treebank files ({' '.join(suffixes)}); found {listing or 'no files'}")
    if others:
        warn(f"{folder}: passed over files that are not named as treebanks: {listing}")
    return sorted(found, key=lambda path: path.parts)

"""Finds the files of a corpus that is given by its path, and the splits that their names give."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rllib_parse.core.splits import Split
from rllib_parse.corpora import downloads
from rllib_parse.utils.errors import InputError, warn

SAMPLE = Path(__file__).parent / "data" / "sample.mrg"
SPLIT_NAMES: dict[str, Split] = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(("dev", "development", "val", "valid", "validation"), "validation")
_PAPERWORK = re.compile(r"README|LICEN[CS]E", re.IGNORECASE)


def corpus_names() -> list[str]:
    return ["sample", "open", "wsj-sample", *downloads.catalogue()]


def files_at(entry: str, suffixes: tuple[str, ...]) -> list[Path]:
    """A file, whatever its name, or those under a folder that have one of the suffixes."""
    path = Path(entry).expanduser()
    if not entry or not path.exists():
        raise InputError(
            f"{entry}: no such file or folder, and not a corpus name ({', '.join(corpus_names())})"
        )
    return _treebank_files(path, suffixes) if path.is_dir() else [path]


def named_split(file: Path, entry: str) -> Split | None:
    """By the last such word of the file's name, as in en_ewt-ud-dev.conllu, or else by its nearest folder.

    Folders count up to the one that `entry` names, or that it is in.
    """
    root = Path(entry).expanduser()
    top = root if root.is_dir() else root.parent
    folders = (top.absolute().name, *file.relative_to(top).parent.parts)
    names = [*map(str.lower, folders), *re.findall("[a-z]+", file.name.lower())]
    return next((SPLIT_NAMES[name] for name in reversed(names) if name in SPLIT_NAMES), None)


def files_under(folder: Path) -> Iterator[Path]:
    """The files at any depth, but for hidden ones. Each folder is visited once, however it is linked."""

    def unreadable(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def suffix_of(path: Path) -> str:
    """The suffix in lower case, or that before a `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _treebank_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    files = [path for path in files_under(folder) if not _PAPERWORK.match(path.name)]
    found = [path for path in files if suffix_of(path) in suffixes]
    others = Counter(suffix or "no suffix" for suffix in map(suffix_of, files) if suffix not in suffixes)
    listing = ", ".join(f"{count} with {suffix}" for suffix, count in sorted(others.items()))
    if not found:
        raise InputError(f"{folder}: no treebank files ({' '.join(suffixes)}); found {listing or 'no files'}")
    if others:
        warn(f"{folder}: passed over files that are not named as treebanks: {listing}")
    return sorted(found, key=lambda path: path.parts)

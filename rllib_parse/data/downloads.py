"""Locates the files of a corpus.

A corpus with a name is listed in `files/catalogue.json`, and is downloaded from a pinned source on first use.
A corpus that is given by its path is searched for files, whose names may say which split they belong to.
"""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rllib_parse.core.splits import Split
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import cache_folder
from rllib_parse.utils.progress import tracked, waiting

DATA_VARIABLE = "RLLIB_PARSE_DATA"
RETRIES = 4  # Of a failed download. Pooch waits a second longer before each.
GLOVE_URL = "https://nlp.stanford.edu/data/glove.6B.zip"
GLOVE_SHA256 = "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb"
SAMPLE = Path(__file__).parent / "files" / "sample.mrg"
# The words in a path that name a split.
SPLIT_NAMES: dict[str, Split] = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(("dev", "development", "val", "valid", "validation"), "validation")
_DOCUMENTATION = re.compile(r"README|LICEN[CS]E", re.IGNORECASE)


class Source(NamedTuple):
    """A corpus's entry in the catalogue."""

    holds: str  # What kind of data it is, for messages.
    credit: str
    licence: str
    url: str  # The folder that the files' paths start from.
    files: dict[str, list[str]]  # By local name: the path under `url`, and the SHA-256.
    treebank: str = ""  # A pattern for the files that hold constituency trees.
    splits: dict[str, str] | None = None  # By official split, the file that lists its documents.
    unrestricted: str = ""  # A pattern for the files whose licence is known to require only attribution.


@cache
def catalogue() -> dict[str, Source]:
    """Returns the corpora that can be downloaded, by name."""
    text = (Path(__file__).parent / "files" / "catalogue.json").read_text(encoding="utf-8")
    return {name: Source(**fields) for name, fields in json.loads(text).items()}


def corpus_roots() -> list[Path]:
    """Returns the folders in which named corpora are looked for, in order."""
    return [Path(root) for root in (os.environ.get(DATA_VARIABLE), cache_folder() / "corpora") if root]


def fetch_corpus(name: str) -> Path:
    """Returns a named corpus's folder under RLLIB_PARSE_DATA, or else downloads the corpus to the cache."""
    source = catalogue()[name]

    def missing_files(folder: Path) -> list[str]:
        return [file for file in source.files if not (folder / file).is_file()]

    root = os.environ.get(DATA_VARIABLE)
    if root and Path(root, name).is_dir():
        folder = Path(root, name)
        if missing := missing_files(folder):
            raise InputError(
                f"{folder} lacks {len(missing)} of the corpus's files, such as {missing[0]} "
                f"(from {source.url}{source.files[missing[0]][0]})"
            )
        return folder
    folder = cache_folder() / "corpora" / name
    if missing := missing_files(folder):
        print(
            f"Downloading {name} to {folder}\n  {source.credit}\n  Licence: {source.licence}", file=sys.stderr
        )
        for file in tracked(missing, "Downloading"):
            path, checksum = source.files[file]
            download(source.url + path, checksum, folder / file)
    return folder


def download(url: str, checksum: str, target: Path) -> None:
    """Downloads a file and checks its SHA-256. A failure raises InputError, and leaves no partial file."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        store = pooch.create(
            target.parent,
            "",
            registry={target.name: checksum},
            urls={target.name: url},
            retry_if_failed=RETRIES,
        )
        with waiting(target.name):
            store.fetch(target.name)
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "hash of downloaded file" in str(error) else str(error)
        raise InputError(
            f"could not download {url}: {cause}. To fill it by hand, put the files in {target.parent}"
        ) from error


def glove() -> tuple[Path, str]:
    """Returns the path of Stanford's GloVe 6B archive, downloaded if need be, and the member to read."""
    archives = [root / "glove" / "glove.6B.zip" for root in corpus_roots()]
    archive = next((archive for archive in archives if archive.is_file()), archives[-1])
    if not archive.is_file():
        print(f"Downloading GloVe 6B (862 MB) to {archive}\n  Licence: PDDL 1.0", file=sys.stderr)
        download(GLOVE_URL, GLOVE_SHA256, archive)
    return archive, "glove.6B.300d.txt"


def wsj_sample() -> list[tuple[str, bytes]]:
    """Returns the names and contents of the files in NLTK's Penn Treebank sample, downloaded if need be."""
    import nltk

    def read_files() -> list[tuple[str, bytes]]:
        folder = nltk.data.find("corpora/treebank/combined/")
        files = []
        for name in nltk.corpus.reader.find_corpus_fileids(folder, r"wsj_.*\.mrg"):
            with folder.join(name).open() as file:
                files.append((f"treebank/combined/{name}", file.read()))
        return files

    try:
        return read_files()
    except LookupError:
        pass
    downloader = nltk.downloader.Downloader()
    print(
        "Downloading NLTK's Penn Treebank sample\n  Licence: copyright LDC 1995, for non-commercial use only",
        file=sys.stderr,
    )
    try:
        downloader.download("treebank", quiet=True, raise_on_error=True)
        return read_files()
    except (OSError, ValueError, LookupError) as error:
        raise InputError(
            f"could not download wsj-sample through {downloader.url}: {str(error).strip()}. To fill it by "
            f"hand, unpack NLTK's treebank.zip in {Path(downloader.download_dir, 'corpora')}"
        ) from error


def corpus_names() -> list[str]:
    """Returns the names of the known corpora, ending with those in the download catalogue."""
    return ["sample", "open", "wsj-sample", *catalogue()]


def files_at(entry: str, suffixes: tuple[str, ...]) -> list[Path]:
    """Returns the file at `entry`, whatever its name, or the files in that folder with one of `suffixes`."""
    path = Path(entry).expanduser()
    if not entry or not path.exists():
        raise InputError(
            f"{entry}: no such file or folder, and not a corpus name ({', '.join(corpus_names())})"
        )
    return _treebank_files(path, suffixes) if path.is_dir() else [path]


def split_named_by_path(file: Path, entry: str) -> Split | None:
    """Returns the split that a file's path names, or None.

    The last such word in the file's name decides, as in en_ewt-ud-dev.conllu, or else the nearest folder.
    Folders are considered up to `entry`, or up to the folder that holds it if it is a file.
    """
    root = Path(entry).expanduser()
    top = root if root.is_dir() else root.parent
    folders = (top.absolute().name, *file.relative_to(top).parent.parts)
    names = [*map(str.lower, folders), *re.findall("[a-z]+", file.name.lower())]
    return next((SPLIT_NAMES[name] for name in reversed(names) if name in SPLIT_NAMES), None)


def files_under(folder: Path) -> Iterator[Path]:
    """Yields the files at any depth, except hidden ones. It follows links, but visits each folder once."""

    def raise_unreadable(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=raise_unreadable, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited:
            folders.clear()
            continue
        visited.add(real_path)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def suffix_of(path: Path) -> str:
    """Returns the suffix in lower case, ignoring a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _treebank_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Returns the folder's files that have one of the suffixes, sorted, and warns of any others."""
    files = [path for path in files_under(folder) if not _DOCUMENTATION.match(path.name)]
    treebank_files = [path for path in files if suffix_of(path) in suffixes]
    other_suffixes = Counter(
        suffix or "no suffix" for suffix in map(suffix_of, files) if suffix not in suffixes
    )
    listing = ", ".join(f"{count} with {suffix}" for suffix, count in sorted(other_suffixes.items()))
    if not treebank_files:
        raise InputError(f"{folder}: no treebank files ({' '.join(suffixes)}); found {listing or 'no files'}")
    if other_suffixes:
        warn(f"{folder}: passed over files that are not named as treebanks: {listing}")
    return sorted(treebank_files, key=lambda path: path.parts)

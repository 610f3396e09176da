"""Finds the files of a corpus that is given by its path, and the splits that their names give.

Finds named corpora, and downloads them from their pinned sources.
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
RETRIES = 4  # Pooch waits a second longer before each.
GLOVE_URL = "https://nlp.stanford.edu/data/glove.6B.zip"
GLOVE_SHA256 = "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb"


class Source(NamedTuple):
    holds: str
    credit: str
    licence: str
    url: str  # The folder that the files' paths start from.
    files: dict[str, list[str]]  # By local name: the path under `url`, and the SHA-256.
    treebank: str = ""  # A pattern for the files that hold constituency trees.
    splits: dict[str, str] | None = None  # By official split, the file that lists its documents.
    unrestricted: str = ""  # A pattern for the files whose text is known to ask no more than credit.


@cache
def catalogue() -> dict[str, Source]:
    text = (Path(__file__).parent / "files" / "catalogue.json").read_text(encoding="utf-8")
    return {name: Source(**fields) for name, fields in json.loads(text).items()}


def corpus_roots() -> list[Path]:
    """The folders in which named corpora are looked for, in order."""
    return [Path(root) for root in (os.environ.get(DATA_VARIABLE), cache_folder() / "corpora") if root]


def fetch_corpus(name: str) -> Path:
    """The folder of a named corpus: under RLLIB_PARSE_DATA, else in the cache, filled if need be."""
    source = catalogue()[name]

    def missing(folder: Path) -> list[str]:
        return [file for file in source.files if not (folder / file).is_file()]

    if (root := os.environ.get(DATA_VARIABLE)) and (folder := Path(root, name)).is_dir():
        if lacking := missing(folder):
            raise InputError(
                f"{folder} lacks {len(lacking)} of the corpus's files, such as {lacking[0]} "
                f"(from {source.url}{source.files[lacking[0]][0]})"
            )
        return folder
    folder = cache_folder() / "corpora" / name
    if lacking := missing(folder):
        print(
            f"Downloading {name} to {folder}\n  {source.credit}\n  Licence: {source.licence}", file=sys.stderr
        )
        for file in tracked(lacking, "Downloading"):
            path, checksum = source.files[file]
            download(source.url + path, checksum, folder / file)
    return folder


def download(url: str, checksum: str, target: Path) -> None:
    """Pooch writes to a scratch file and checks it, so a failure leaves nothing behind."""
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
    """Stanford's archive of GloVe 6B, and the member to read."""
    archives = [root / "glove" / "glove.6B.zip" for root in corpus_roots()]
    archive = next((archive for archive in archives if archive.is_file()), archives[-1])
    if not archive.is_file():
        print(f"Downloading GloVe 6B (862 MB) to {archive}\n  Licence: PDDL 1.0", file=sys.stderr)
        download(GLOVE_URL, GLOVE_SHA256, archive)
    return archive, "glove.6B.300d.txt"


def wsj_sample() -> list[tuple[str, bytes]]:
    """The names and contents of the files in NLTK's sample of the Penn Treebank."""
    import nltk

    def find() -> list[tuple[str, bytes]]:
        folder = nltk.data.find("corpora/treebank/combined/")
        files = []
        for name in nltk.corpus.reader.find_corpus_fileids(folder, r"wsj_.*\.mrg"):
            with folder.join(name).open() as stream:
                files.append((f"treebank/combined/{name}", stream.read()))
        return files

    try:
        return find()
    except LookupError:
        pass
    downloader = nltk.downloader.Downloader()
    print(
        "Downloading NLTK's Penn Treebank sample\n  Licence: copyright LDC 1995, for non-commercial use only",
        file=sys.stderr,
    )
    try:
        downloader.download("treebank", quiet=True, raise_on_error=True)
        return find()
    except (OSError, ValueError, LookupError) as error:
        raise InputError(
            f"could not download wsj-sample through {downloader.url}: {str(error).strip()}. To fill it by "
            f"hand, unpack NLTK's treebank.zip in {Path(downloader.download_dir, 'corpora')}"
        ) from error


SAMPLE = Path(__file__).parent / "files" / "sample.mrg"
SPLIT_NAMES: dict[str, Split] = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(("dev", "development", "val", "valid", "validation"), "validation")
_PAPERWORK = re.compile(r"README|LICEN[CS]E", re.IGNORECASE)


def corpus_names() -> list[str]:
    return ["sample", "open", "wsj-sample", *catalogue()]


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

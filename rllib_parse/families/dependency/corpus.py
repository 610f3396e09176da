"""Turns what `--corpus` names into dependency trees, and splits them."""

import re
from pathlib import Path
from typing import NamedTuple

from rllib_parse.core.splits import CorpusOptions, Split
from rllib_parse.corpora import downloads
from rllib_parse.corpora.sources import files_at
from rllib_parse.families.dependency.conllu import DependencyTree, read_conllu
from rllib_parse.families.dependency.sample import sample_trees
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import read_text
from rllib_parse.utils.progress import tracked

SUFFIXES = (".conllu", ".conll")
# As Universal Dependencies names its files: en_ewt-ud-dev.conllu.
_NAMED_SPLIT = re.compile(r"(?<![a-z])(train|dev|test)(?![a-z])")


class DependencyExample(NamedTuple):
    words: tuple[str, ...]
    tree: DependencyTree
    split: Split
    source: str


class _File(NamedTuple):
    trees: list[DependencyTree]
    role: str  # train, dev or test.
    source: str


def read_examples(options: CorpusOptions) -> tuple[list[DependencyExample], str]:
    """The examples, and how they were split.

    A test file is the test split, and a dev file the validation split, unless nothing else is left to train
    on. Whatever split no file gives takes its share of the sentences to train on.
    """
    files = [file for entry in dict.fromkeys(options.corpus) for file in _read(entry, options)]
    roles = {file.role for file in files}
    pool = next(role for role in ("train", "dev", "test") if role in roles)
    own_split: dict[str, Split] = {"dev": "validation", "test": "test"}
    given = {role: split for role, split in own_split.items() if role in roles - {pool}}
    if given and options.fold is not None:
        raise InputError("this treebank has a split of its own, and so no folds")
    train, validation, test = options.shares
    shares = train, validation * ("dev" not in given), test * ("test" not in given)
    examples = [
        DependencyExample(tree.words, tree, given.get(role) or options.split_of(tree.words, shares), source)
        for trees, role, source in files
        for tree in trees
    ]
    whole = "".join(f"The {split} split is the {role} file. " for role, split in given.items())
    return examples, whole + f"The {'other ' * bool(given)}sentences are shared out by --shares."


def _read(entry: str, options: CorpusOptions) -> list[_File]:
    if entry == "sample":
        return [_File(sample_trees(), "train", entry)]
    named = downloads.catalogue().get(entry)
    if named and (names := [name for name in sorted(named.files) if name.endswith(SUFFIXES)]):
        paths = [downloads.fetch_corpus(entry) / name for name in names]
    elif named or entry in ("open", "wsj-sample"):
        raise InputError(
            f"the corpus {entry!r} holds no dependency trees. Give ewt, ewt-full, sample or CoNLL-U files"
        )
    else:
        paths = _without_sources(files_at(entry, SUFFIXES), Path(entry).expanduser())
    files, keeps_more = [], getattr(options, "morphology", False)
    for path in tracked(paths, "Reading trees"):
        blocks = read_conllu(read_text(path, options.encoding), str(path))
        trees = [block.with_morphology(block.tree()) if keeps_more else block.tree() for block in blocks]
        files.append(_File(trees, _role(path), Path(entry).name))
    return files


def _without_sources(paths: list[Path], folder: Path) -> list[Path]:
    """A UD repository keeps its sentences again under not-to-release/, the test ones included."""
    return [path for path in paths if "not-to-release" not in path.relative_to(folder).parts] or paths


def _role(path: Path) -> str:
    return ["train", *_NAMED_SPLIT.findall(path.name.lower())][-1]

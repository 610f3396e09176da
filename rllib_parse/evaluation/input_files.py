"""The files that a command's arguments stand for, so that no output is written over one."""

import os
from collections.abc import Iterator
from pathlib import Path

from rllib_parse.core import run_files
from rllib_parse.core.registry import built_in_families
from rllib_parse.corpora import downloads
from rllib_parse.corpora.sources import SAMPLE, files_under, suffix_of
from rllib_parse.corpora.treebank.documents import TREEBANK_SUFFIXES
from rllib_parse.utils.files import StrPath

# What a run or an export keeps at its top. A user's own files may lie beside these.
STORED = (
    *(run_files.MARKER, run_files.CONFIG, run_files.RESULTS, run_files.EPISODES, run_files.METRICS),
    *(run_files.SENTENCES, run_files.POLICY_FOLDER, run_files.STAGES, "checkpoints", "trees.json"),
    *(run_files.SETTINGS, run_files.TASK, run_files.WEIGHTS, run_files.TASK_WEIGHTS),
)


def input_files(
    *files: object, run: StrPath | None = None, grammar: object = None, language_model: str | None = None
) -> Iterator[object]:
    """The `files` themselves, and those of a run, of a grammar or treebank, and of a model's folder.

    The package's own agents and the named corpora are always among them.
    """
    yield from (*files, run, grammar, SAMPLE)
    for name in STORED if run else ():
        yield from _files_at(Path(str(run), name))
    if isinstance(grammar, str | os.PathLike):
        yield from (path for path in _files_at(Path(grammar)) if suffix_of(path) in TREEBANK_SUFFIXES)
    if language_model:
        yield from _files_at(Path(language_model))
    for family in built_in_families():
        yield from _files_at(family.agents) if family.agents else ()
    for root in downloads.corpus_roots():
        for name, source in downloads.catalogue().items():
            yield from (Path(root, name, file) for file in source.files)


def _files_at(path: Path) -> Iterator[Path]:
    path = path.expanduser()
    return files_under(path) if path.is_dir() else iter([path])

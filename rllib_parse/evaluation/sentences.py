"""Parses a user's own sentences, with a trained agent or with the oracle.

The files that a command's arguments stand for, so that no output is written over one.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from rllib_parse.core import run_files
from rllib_parse.core.abilities import ParsesSentences, TakesGrammar
from rllib_parse.core.parses import Item, ParseRequest, Parses
from rllib_parse.core.protocol import Sentence
from rllib_parse.core.registry import built_in_families, family_named
from rllib_parse.core.task import Symbols
from rllib_parse.data import downloads
from rllib_parse.data.downloads import SAMPLE, files_under, suffix_of
from rllib_parse.data.regions import unmarked
from rllib_parse.data.sheets import kept_apart, stimulus_sheet
from rllib_parse.data.stimuli import Vocabulary, tokens_by_sentence
from rllib_parse.data.texts import listed
from rllib_parse.data.treebanks import TREEBANK_SUFFIXES
from rllib_parse.utils.errors import InputError, warn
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


MOST_DRAWN_WORDS = 100
NESTED = ("fields", "actions")


def parse(
    sentences: str | Iterable[Sentence] = (),
    *,
    run: StrPath | None = None,
    grammar: Symbols | StrPath | None = None,
    level: int | None = None,
    file: StrPath | None = None,
    columns: Sequence[str] = (),
    encoding: str | None = None,
    picture: bool = False,
    region_mark: str | None = None,
    trust_pickle: bool = False,
    encoder: str | None = None,
    **options: object,
) -> Parses:
    """Each sentence's `words`, `tree` and `steps`, with what its family adds; or with no tree, the `reason`.

    A row of a `file` that is a table also has its `fields`. A `grammar` is played by the run's agent, or with
    no run by the oracle. A `level` of the run's tier gives a grammar, and a sentence if you give none. The
    keywords are the family's episode options. With `picture`, the `text` has each tree drawn.
    `trust_pickle` and `encoder` are those of `load_policy`.
    """
    if run is None and (grammar is None or level is not None):
        raise InputError("give either a run (--run) or a grammar (--grammar). --level needs a run")
    items: list[Item] = [(sentence, {}) for sentence in listed(sentences, allow_tokens=True)]
    if not (items or file) and level is None:
        raise InputError("give at least one sentence, or a --file of them")
    if columns and not file:
        warn("--column has no effect without --file")
    request = ParseRequest(items, file, columns, encoding, options, region_mark)
    if run is None:
        parses = cast(TakesGrammar, family_named()).parse_with_grammar(grammar, request)
    else:
        from rllib_parse.evaluation.agents import for_own_sentences
        from rllib_parse.nn.policy import load_policy

        policy = for_own_sentences(load_policy(str(run), trust_pickle, encoder), grammar, level, encoding)
        if not (items or file):
            items.append((policy.task.examples[0].words, {}))
        if not isinstance(family := policy.task.family, ParsesSentences):
            raise InputError(f"the {family.name} environment cannot parse your own sentences")
        parses = family.parse(policy, request)
    return _with_pictures(parses) if picture else parses


def _with_pictures(parses: Parses) -> Parses:
    from nltk import Tree
    from nltk.tree.prettyprinter import TreePrettyPrinter

    if parses.is_format:
        raise InputError("only trees in brackets can be drawn: leave out --picture")
    text = parses.text
    for row in parses:
        if row["tree"] and len(row["words"]) > MOST_DRAWN_WORDS:
            warn(f"a tree of more than {MOST_DRAWN_WORDS} words is not drawn, and stays in brackets")
        elif row["tree"]:
            drawn = TreePrettyPrinter(Tree.fromstring(row["tree"])).text(unicodelines=True, maxwidth=0)
            text = text.replace(f"\n{row['tree']}\n", f"\n{drawn}", 1)
    return Parses(parses, text)


def as_table(parses: Parses) -> list[dict[str, Any]]:
    """A row for each sentence, with the user's own columns first."""

    def cell(value: object) -> object:
        return " ".join(map(str, value)) if isinstance(value, list | tuple) else value

    ours = [name for name in dict.fromkeys(name for row in parses for name in row) if name not in NESTED]
    theirs = kept_apart(list(dict.fromkeys(name for row in parses for name in row.get("fields", ()))), ours)
    return [
        {new: row.get("fields", {}).get(name) for name, new in theirs.items()}
        | {name: cell(row.get(name)) for name in ours}
        for row in parses
    ]


def items_of(request: ParseRequest) -> list[Item]:
    """Its own, and then those of its file of lines or its table."""
    if not request.file:
        return request.items
    rows, _, chosen = stimulus_sheet(Path(request.file), request.columns, request.encoding)
    own = [(row[name], {"fields": row} if len(row) > 1 else {}) for row in rows for name in chosen]
    return [*request.items, *own]


def split_items(request: ParseRequest, grammar: Vocabulary) -> list[Item]:
    """The tokens of each sentence of `items_of`, with its item's fields. The marks of regions are none."""
    items = items_of(request)
    texts = iter(unmarked([text for text, _ in items if isinstance(text, str)], request.region_mark, grammar))
    items = [(next(texts) if isinstance(text, str) else text, fields) for text, fields in items]
    return [(own, fields) for text, fields in items for own in tokens_by_sentence(text, grammar)]

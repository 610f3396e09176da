"""Parses a user's sentences, with a trained agent or with the oracle.

It also lists the files that a command on such sentences reads, so that none is overwritten by its output.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

from rllib_parse.core import run_files
from rllib_parse.core.abilities import Item, ParseRequest, Parses, ParsesSentences, TakesGrammar
from rllib_parse.core.protocol import Sentence
from rllib_parse.core.registry import built_in_families, family_named
from rllib_parse.core.task import Symbols
from rllib_parse.data import downloads
from rllib_parse.data.downloads import SAMPLE, files_under, suffix_of
from rllib_parse.data.regions import unmarked
from rllib_parse.data.sheet_headers import Sheet
from rllib_parse.data.sheets import rename_clashing_columns, stimulus_sheet
from rllib_parse.data.stimuli import Vocabulary, tokens_by_sentence
from rllib_parse.data.texts import listed
from rllib_parse.data.treebanks import TREEBANK_SUFFIXES
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath

# The files and folders at the top of a run or an export. A user may write other files beside these.
RUN_CONTENTS = (
    run_files.MARKER,
    run_files.CONFIG,
    run_files.RESULTS,
    run_files.EPISODES,
    run_files.METRICS,
    run_files.SENTENCES,
    run_files.POLICY_FOLDER,
    run_files.STAGES,
    "checkpoints",
    "trees.json",
    run_files.SETTINGS,
    run_files.TASK,
    run_files.WEIGHTS,
    run_files.TASK_WEIGHTS,
)
MAX_DRAWN_WORDS = 100
NESTED_KEYS = ("fields", "actions")  # The keys of a parse that do not become columns of a table.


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
    actions: str | None = None,
    **options: object,
) -> Parses:
    """Parses your sentences with a trained agent, or with the oracle under a grammar.

    Args:
        sentences: One sentence, or several. Each is a string, or a sequence of tokens.
        run: The run, checkpoint, export or Tune trial whose agent parses.
        grammar: A `Grammar`, or the path of an NLTK CFG file, to parse under. With no `run`, the oracle
            parses.
        level: A level of the run's tier, whose grammar is played. If you give no sentence, it supplies one.
        file: More sentences: plain lines, a CSV, TSV or .xlsx table, or CoNLL-U for a dependency run.
        columns: The table's columns of sentences.
        encoding: The encoding of any file that is not Unicode.
        picture: Whether `text` draws each tree, in place of its brackets.
        region_mark: What separates regions within a sentence, where that is unclear: a sign such as "/",
            "space", or "none".
        trust_pickle: Whether to open checkpoints of RLlib's own, which are pickles and could run any code.
        encoder: The model's `module:Class`, if it has moved or was only registered by name.
        actions: "select" or "generate". By default, the run's agent acts as it was trained to.
        **options: The family's episode options. They override the run's.

    Returns:
        A list with a dictionary for each sentence. That has its `words`, `tree` and `steps`, and whatever its
        family adds. If there is no tree, it has the `reason`. A sentence from a table also has its row, as
        `fields`. The list's `text` attribute is what the command prints.

    Raises:
        InputError: If there is no sentence, or neither a run nor a grammar; if a file cannot be read; or if
            the run's agent cannot parse such sentences.
    """
    if run is None and (grammar is None or level is not None):
        raise InputError("give either a run (--run) or a grammar (--grammar). --level needs a run")
    if run is None and actions:
        raise InputError("--actions needs a run")
    items: list[Item] = [(sentence, {}) for sentence in listed(sentences, allow_tokens=True)]
    if not (items or file) and level is None:
        raise InputError("give at least one sentence, or a --file of them")
    if columns and not file:
        warn("--column has no effect without --file")
    request = ParseRequest(items, file, columns, encoding, options, region_mark)
    if run is None:
        parses = cast(TakesGrammar, family_named()).parse_with_grammar(grammar, request)
    else:
        from rllib_parse.evaluation.agents import policy_for_user_sentences
        from rllib_parse.nn.policy import load_policy, with_actions

        policy = policy_for_user_sentences(
            with_actions(load_policy(str(run), trust_pickle, encoder), actions), grammar, level, encoding
        )
        if not (items or file):
            items.append((policy.task.examples[0].words, {}))
        family = policy.task.family
        if not isinstance(family, ParsesSentences):
            raise InputError(f"the {family.name} environment cannot parse your own sentences")
        parses = family.parse(policy, request)
    return _with_pictures(parses) if picture else parses


def _with_pictures(parses: Parses) -> Parses:
    """Returns the parses with each bracketed tree in their `text` replaced by a drawing."""
    from nltk import Tree
    from nltk.tree.prettyprinter import TreePrettyPrinter

    if parses.is_format:
        raise InputError("only trees in brackets can be drawn: leave out --picture")
    text = parses.text
    for row in parses:
        if row["tree"] and len(row["words"]) > MAX_DRAWN_WORDS:
            warn(f"a tree of more than {MAX_DRAWN_WORDS} words is not drawn, and stays in brackets")
        elif row["tree"]:
            drawn = TreePrettyPrinter(Tree.fromstring(row["tree"])).text(unicodelines=True, maxwidth=0)
            text = text.replace(f"\n{row['tree']}\n", f"\n{drawn}", 1)
    return Parses(parses, text)


def as_table(parses: Parses) -> list[dict[str, object]]:
    """Returns a table with a row for each sentence: the user's columns first, and then the parse's.

    A user's column is renamed if it has the name of one of the parse's.
    """

    def cell(value: object) -> object:
        return " ".join(map(str, value)) if isinstance(value, list | tuple) else value

    parse_columns = list(dict.fromkeys(name for row in parses for name in row if name not in NESTED_KEYS))
    user_columns = list(dict.fromkeys(name for row in parses for name in row.get("fields", ())))
    new_names = rename_clashing_columns(user_columns, parse_columns)
    return [
        {new_name: row.get("fields", {}).get(name) for name, new_name in new_names.items()}
        | {name: cell(row.get(name)) for name in parse_columns}
        for row in parses
    ]


def request_items(request: ParseRequest) -> list[Item]:
    """Returns the texts to parse: those passed directly, and then those of the request's file."""
    if not request.file:
        return request.items
    sheet = stimulus_sheet(Path(request.file), request.columns, request.encoding)
    return [*request.items, *sheet_items(sheet)]


def sheet_items(sheet: Sheet) -> list[Item]:
    """Returns a table's texts, row by row. If it has several columns, each text has its row as `fields`."""
    rows, _, columns = sheet
    return [(row[name], {"fields": row} if len(row) > 1 else {}) for row in rows for name in columns]


def tokenised_items(request: ParseRequest, grammar: Vocabulary) -> list[Item]:
    """Returns the tokens of each sentence in the request's texts, with the fields of its text.

    Region marks are removed first.
    """
    items = request_items(request)
    strings = [text for text, _ in items if isinstance(text, str)]  # The others are tokens already.
    unmarked_strings = iter(unmarked(strings, request.region_mark, grammar))
    items = [(next(unmarked_strings) if isinstance(text, str) else text, fields) for text, fields in items]
    return [(tokens, fields) for text, fields in items for tokens in tokens_by_sentence(text, grammar)]


def input_files(
    *files: object, run: StrPath | None = None, grammar: object = None, language_model: str | None = None
) -> Iterator[object]:
    """Yields every path that a command may read, for `output_file` to check its output against.

    Those are the `files` themselves, and the files of the run, the grammar or treebank, and the language
    model. The agents that ship with the package, and the downloaded corpora, are always included. Arguments
    that are not paths, such as None, are passed through.
    """
    yield from (*files, run, grammar, SAMPLE)
    if run:
        for name in RUN_CONTENTS:
            yield from _files_at(Path(str(run), name))
    if isinstance(grammar, str | os.PathLike):
        yield from (path for path in _files_at(Path(grammar)) if suffix_of(path) in TREEBANK_SUFFIXES)
    if language_model:
        yield from _files_at(Path(language_model))
    for family in built_in_families():
        if family.agents:
            yield from _files_at(family.agents)
    for root in downloads.corpus_roots():
        for name, source in downloads.catalogue().items():
            yield from (Path(root, name, file) for file in source.files)


def _files_at(path: Path) -> Iterator[Path]:
    """Returns the files under a folder, or else the path itself."""
    path = path.expanduser()
    return files_under(path) if path.is_dir() else iter([path])

"""Parses a user's own sentences, with a trained agent or with the oracle."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rllib_parse.core.errors import InputError, warn
from rllib_parse.core.files import StrPath
from rllib_parse.core.parses import Item, Parses
from rllib_parse.core.protocol import Sentence
from rllib_parse.core.registry import family_named
from rllib_parse.core.task import Symbols
from rllib_parse.corpora.sheets import stimulus_sheet


def parse(
    sentences: str | Iterable[Sentence] = (),
    *,
    run: StrPath | None = None,
    grammar: Symbols | StrPath | None = None,
    file: StrPath | None = None,
    columns: Sequence[str] = (),
    encoding: str | None = None,
    **options: object,
) -> Parses:
    """Each sentence's `words`, `tree` and `steps`, with what its family adds; or with no tree, the `reason`.

    A row of a `file` that is a table also has its `fields`. `grammar` is for the default family. The keywords
    are the family's episode options.
    """
    if (run is None) == (grammar is None):
        raise InputError("give either a run (--run) or a grammar (--grammar)")
    items: list[Item] = [(one, {}) for one in ([sentences] if isinstance(sentences, str) else sentences)]
    if not (items or file):
        raise InputError("give at least one sentence, or a --file of them")
    if columns and not file:
        warn("--column has no effect without --file")
    if grammar is not None:
        items += items_in(file, columns, encoding)
        return family_named().parse_with_grammar(grammar, items, options, encoding)
    from rllib_parse.models.policy import load_policy

    policy = load_policy(str(run))
    return policy.task.family.parse(policy, items, file, columns, options, encoding)


def items_in(file: StrPath | None, columns: Sequence[str], encoding: str | None = None) -> list[Item]:
    if not file:
        return []
    rows, _, chosen = stimulus_sheet(Path(file), columns, encoding)
    return [(row[name], {"fields": row} if len(row) > 1 else {}) for row in rows for name in chosen]

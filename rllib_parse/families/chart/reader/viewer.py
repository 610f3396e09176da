"""One self-contained page that steps through the reading of a sentence."""

import json
from pathlib import Path
from typing import Any

from rllib_parse.core.errors import InputError
from rllib_parse.core.files import StrPath, output_file, write_output
from rllib_parse.corpora.tokens import words_of
from rllib_parse.families.chart.grammar.stimuli import sentences_of
from rllib_parse.families.chart.reader.effort import Reader, obstacle, open_reader
from rllib_parse.families.chart.reader.episodes import CANDIDATES_SHOWN as CANDIDATES_SHOWN
from rllib_parse.families.chart.reader.episodes import chart_episode
from rllib_parse.families.chart.reader.search_episodes import search_episode
from rllib_parse.families.chart.reader.searching import Searcher
from rllib_parse.families.chart.reader.table import read_items

TEMPLATE = Path(__file__).parent / "viewer.html"


def view(run: StrPath, sentence: str, out: StrPath, encoding: str | None = None, **options: Any) -> Path:
    """`run` may also be a grammar file, for the least-effort policy. The keywords are those of `read`."""
    output_file(out, run)
    reader = (
        open_reader(grammar=run, encoding=encoding, **options)
        if Path(run).is_file()
        else open_reader(run, must_be_paced=False, **options)
    )
    known = reader.vocabulary.word_numbers
    sentences = sentences_of(words := words_of(sentence, known), reader.vocabulary)
    if len(sentences) != 1:
        raise InputError(f"give one sentence to view; found {len(sentences)}")
    [(tokens, owners)] = sentences
    if limit := obstacle(reader, tokens):
        raise InputError(limit)
    if getattr(reader.env.options, "reading", None) == "free":  # Its steps belong to no word.
        unknown = {owner for token, owner in zip(tokens, owners, strict=True) if token not in known}
        rows = [{"word": word, "unknown": int(place in unknown)} for place, word in enumerate(words)]
    else:
        [(rows, _)] = read_items(reader, [sentence])
    page = episode(reader, tokens) | {"rows": rows, "owners": owners, "run": Path(run).absolute().name}
    # No word can end the script that holds the episode.
    data = json.dumps(page).replace("<", "\\u003c")
    write_output(out, TEMPLATE.read_text(encoding="utf-8").replace("EPISODE_JSON", data), run)
    return Path(out)


def episode(reader: Reader | Searcher, tokens: list[str]) -> dict[str, Any]:
    """The `edges`, each with its partial tree, and the `states` before and after every step."""
    return search_episode(reader, tokens) if isinstance(reader, Searcher) else chart_episode(reader, tokens)

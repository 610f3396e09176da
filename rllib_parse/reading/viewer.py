"""`view`: writes a self-contained HTML page that steps through the reading of a sentence."""

import json
from pathlib import Path
from typing import Any

from rllib_parse.data.regions import unmarked
from rllib_parse.data.stimuli import split_into_sentences
from rllib_parse.data.tokens import words_of
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.readers.chart.episodes import nested_lists
from rllib_parse.reading.readers.protocol import Reader
from rllib_parse.reading.rows import exceeded_limit, read_items
from rllib_parse.reading.structure import likeliest_analyses
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.outputs import output_file, write_output
from rllib_parse.utils.types import Json

PAGE_SOURCES = Path(__file__).parent / "page"
SCRIPTS = ("episode.js", "trees.js", "words.js", "lists.js", "viewer.js")  # Each may use those before it.
ROW_COLUMNS = ("word", "unknown", "gave_up", "steps", "belief_update")  # Those of `read` that the page shows.


def view(
    run: StrPath,
    sentence: str,
    out: StrPath,
    encoding: str | None = None,
    *,
    grammar: StrPath | None = None,
    level: int | None = None,
    region_mark: str | None = None,
    **options: Any,
) -> Path:
    """Writes an HTML page that shows, step by step, how a reader parses one sentence.

    The page is one file, and needs no network. For a reader that builds a chart, it marks each step that the
    oracle would not have taken.

    Args:
        run: The folder of a chart agent or a searcher, "standard" for the standard reader, or a grammar
            file, which the least-effort policy reads with.
        sentence: The sentence. With `level` it may be empty, for the level's first sentence.
        out: The file to write.
        encoding: The encoding of the grammar's file.
        grammar: A grammar file for the run's agent to read with, as in `parse`.
        level: The generated level whose grammar the run's agent reads with, as in `parse`.
        region_mark: The sign that separates regions, as in `read`. The marks are removed.
        **options: Options of the reader's environment, such as `word_budget`.

    Returns:
        The path of the page.

    Raises:
        InputError: If the text is not exactly one sentence or is past the reader's limits, `run` cannot read
            word by word or is a treebank, or `out` would overwrite an input.
    """
    output_file(out, input_files(run=run, grammar=grammar))
    if not Path(run).is_file():
        reader = open_reader(run, grammar, must_be_paced=False, encoding=encoding, level=level, **options)
    elif grammar is None:
        reader = open_reader(grammar=run, encoding=encoding, level=level, **options)
    else:
        raise InputError(f"{run} is a grammar already, so --grammar does not apply")
    if level is not None and not sentence:
        sentence = " ".join(reader.task.examples[0].words)
    if "steps" not in reader.columns:
        raise InputError(f"{run} is a treebank, whose grammar is too large to step through")
    [sentence] = unmarked([sentence], region_mark, reader.vocabulary)
    title = ": ".join(filter(None, [Path(run).absolute().name, reader.version]))
    write_output(out, _page(_page_data(reader, sentence, title)))
    return Path(out)


def _page(data: Json) -> str:
    """Joins the page's HTML, style and scripts with its data."""

    def source(name: str) -> str:
        return (PAGE_SOURCES / name).read_text(encoding="utf-8")

    html = source("viewer.html").replace("/* STYLE */", source("viewer.css"))
    html = html.replace("/* SCRIPTS */", "\n".join(map(source, SCRIPTS)))
    # The data goes in last, inside a script element. With `<` escaped, no word can close that element.
    return html.replace("/* EPISODE */", json.dumps(data).replace("<", "\\u003c"))


def _page_data(reader: Reader, text: str, title: str) -> Json:
    """Returns the episode of one sentence, with each word's row and any likeliest analyses after it."""
    known_words = reader.vocabulary.word_numbers
    words = words_of(text, known_words)
    sentences = split_into_sentences(words, reader.vocabulary)
    if len(sentences) != 1:
        raise InputError(f"give one sentence to view; found {len(sentences)}")
    [(tokens, owners)] = sentences
    if limit := exceeded_limit(reader, tokens):
        raise InputError(limit)
    if reader.is_paced:
        [item] = read_items(reader, [text])
        rows = [{name: row[name] for name in ROW_COLUMNS if name in row} for row in item.rows]
    else:  # Its steps belong to no word, so the rows have no measures.
        unknown = {owner for token, owner in zip(tokens, owners, strict=True) if token not in known_words}
        rows = [{"word": word, "unknown": int(index in unknown)} for index, word in enumerate(words)]
    page = reader.episode(tokens) | {"rows": rows, "owners": owners, "run": title}
    if reader.has_beam:
        [by_word] = likeliest_analyses(reader, item, at_each_word=True)
        page["analyses"] = {
            word: [
                {"text": str(tree), "tree": nested_lists(tree), "probability": 2**log2}
                for tree, log2 in ranked
                if log2 is not None
            ]
            for word, ranked in by_word.items()
        }
    return page

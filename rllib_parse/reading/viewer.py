"""One self-contained page that steps through the reading of a sentence."""

import json
from pathlib import Path
from typing import Any

from rllib_parse.data.regions import unmarked
from rllib_parse.data.stimuli import sentences_of
from rllib_parse.data.tokens import words_of
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.rows import obstacle, read_items
from rllib_parse.reading.structure import understood
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.outputs import output_file, write_output

TEMPLATE = Path(__file__).parent / "viewer.html"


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
    """`run` may also be a grammar file, for the least-effort policy. `grammar` and `level` are as for
    `parse`, and the keywords are those of `read`."""
    output_file(out, input_files(run=run, grammar=grammar))
    if not Path(run).is_file():
        reader = open_reader(run, grammar, False, encoding, level, **options)
    elif grammar is None:
        reader = open_reader(None, run, True, encoding, level, **options)
    else:
        raise InputError(f"{run} is a grammar already, so --grammar does not apply")
    if level is not None and not sentence:
        sentence = " ".join(reader.task.examples[0].words)
    if "steps" not in reader.columns:
        raise InputError(f"{run} is a treebank, whose grammar is too large to step through")
    known = reader.vocabulary.word_numbers
    [sentence] = unmarked([sentence], region_mark, reader.vocabulary)
    sentences = sentences_of(words := words_of(sentence, known), reader.vocabulary)
    if len(sentences) != 1:
        raise InputError(f"give one sentence to view; found {len(sentences)}")
    [(tokens, owners)] = sentences
    if limit := obstacle(reader, tokens):
        raise InputError(limit)
    if not reader.is_paced:  # Its steps belong to no word.
        unknown = {owner for token, owner in zip(tokens, owners, strict=True) if token not in known}
        rows = [{"word": word, "unknown": int(place in unknown)} for place, word in enumerate(words)]
    else:
        [item] = read_items(reader, [sentence])
        rows = item.rows
    name = ": ".join(filter(None, [Path(run).absolute().name, reader.version]))
    page = reader.episode(tokens) | {"rows": rows, "owners": owners, "run": name}
    if reader.has_beam:
        [by_word] = understood(reader, item, at_each_word=True)
        page["analyses"] = {
            word: [(str(tree), 2**bits) for tree, bits in leading if bits is not None]
            for word, leading in by_word.items()
        }
    # No word can end the script that holds the episode.
    data = json.dumps(page).replace("<", "\\u003c")
    write_output(out, TEMPLATE.read_text(encoding="utf-8").replace("EPISODE_JSON", data))
    return Path(out)

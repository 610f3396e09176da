"""The commands that model human reading: read, view and study.

Each command's docstring is its help text.
"""

import sys
from contextlib import redirect_stdout
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic.fields import FieldInfo

import rllib_parse
from rllib_parse.cli.flags import Column, Encoding, Groups, JsonFlag, Level, RegionMark, typed_flags
from rllib_parse.cli.output import (
    print_document,
    print_json,
    print_table,
    print_text,
    print_written,
    stdout_to_stderr,
)
from rllib_parse.core.family import Family
from rllib_parse.core.options import flag_of
from rllib_parse.core.registry import built_in_families
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Settings

# The yes-or-no columns of `read`'s table that its closing line counts, with their titles there.
COUNTED_COLUMNS = {"unknown": "Unknown words", "gave_up": "Given up on"}
# The episode options that `read` and `view` take. They have separate help here, because their defaults are
# those of the reader, which differ from those of a new run.
SEARCH_OPTIONS = {
    "word_budget": "The steps or expansions that a word may take. The standard reader has 2000, and a "
    "grammar 100.",
    "max_sentence": "Leave a sentence with more tokens unread. The standard reader and a grammar have 500.",
    "order": "The searcher's order. The standard reader has best-first.",
}


class Study(StrEnum):
    """The studies. Each is run by the exported function of the same name, such as `garden_path`."""

    GARDEN_PATH = "garden-path"
    CONTRASTS = "contrasts"
    NATURAL_STORIES = "natural-stories"
    UCL = "ucl"
    READING_TIMES = "reading-times"
    HELD_OUT = "held-out"


# The options that each study takes.
STUDY_OPTIONS = {
    Study.GARDEN_PATH: {"human", "items", "encoding", "region_mark"},
    Study.CONTRASTS: {"items", "encoding", "region_mark"},
    Study.NATURAL_STORIES: {"surprisal", "column", "language_model", "encoding"},
    Study.UCL: {"measure", "language_model"},
    Study.READING_TIMES: {
        "stimuli",
        "times",
        "item",
        "position",
        "participant",
        "sentence_id",
        "column",
        "measure",
        "language_model",
        "encoding",
        "region_mark",
    },
    Study.HELD_OUT: {"split"},
}


def _search_flags(family: Family) -> Groups:
    """Returns the `SEARCH_OPTIONS`, each with the type that it has in the first family that defines it."""
    fields = {}
    for name, description in SEARCH_OPTIONS.items():
        candidates = (owner.episode_options.model_fields for owner in chain([family], built_in_families()))
        annotation = next(defined[name].annotation for defined in candidates if name in defined)
        fields[name] = FieldInfo(annotation=annotation, default=None, description=description)
    return {"The search (by default, as the run's own)": fields}


FLAG_GROUPS = {"read": _search_flags, "view": _search_flags}


def read(
    stimuli: Annotated[Path, typer.Argument(help="Plain lines, or a CSV, TSV or .xlsx file with a header.")],
    run: Annotated[str | None, typer.Option(help="The reader. By default, the standard one.")] = None,
    grammar: Annotated[
        Path | None, typer.Option(help="Read under this NLTK CFG or PCFG file, or this treebank's PCFG.")
    ] = None,
    column: Column = None,
    item: Annotated[
        list[str] | None,
        typer.Option(help="With one word a row: the column that names its text. Repeat for several."),
    ] = None,
    position: Annotated[
        list[str] | None, typer.Option(help="With --item: the column that orders a text's rows, or none.")
    ] = None,
    participant: Annotated[
        list[str] | None, typer.Option(help="With --item: the column for which a text is repeated, or none.")
    ] = None,
    sentence_id: Annotated[
        str | None, typer.Option(help="With --item: the column that changes at each new sentence.")
    ] = None,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="The texts stop within a sentence, so score no end there.")
    ] = False,
    unfinished_if: Annotated[
        str | None, typer.Option(help="The same, for the texts that have 1 in this column.")
    ] = None,
    measures: Annotated[
        list[str] | None,
        typer.Option(help="Columns' names, main, detail or all. By default main,detail; with --item, main."),
    ] = None,
    spillover: Annotated[int, typer.Option(min=0, help="Add the measures of this many earlier rows.")] = 0,
    uncorrected: Annotated[
        bool, typer.Option("--uncorrected", help="Add surprisal with no leading-space correction.")
    ] = False,
    language: Annotated[str, typer.Option(help="The language of log_frequency, such as de.")] = "en",
    language_model: Annotated[
        str | None, typer.Option(help="A causal Hugging Face model for lm_surprisal, or none.")
    ] = None,
    only: Annotated[
        Literal["surprisal"] | None, typer.Option(help="Run no reader, as for other languages.")
    ] = None,
    by: Annotated[Literal["word", "region"], typer.Option(help="What each row is.")] = "word",
    region_mark: RegionMark = None,
    single_words: Annotated[
        bool, typer.Option("--single-words", help="Each item is one word, to be read with no context.")
    ] = False,
    nodes: Annotated[
        bool, typer.Option("--nodes", help="Add tags and node counts from the finished tree.")
    ] = False,
    trees: Annotated[Path | None, typer.Option(help="Also write the likeliest trees to this table.")] = None,
    trees_at: Annotated[
        Literal["end", "word"], typer.Option(help="At each sentence's end, or each word.")
    ] = "end",
    samples: Annotated[int, typer.Option(min=0, help="Average this many stochastic readings.")] = 0,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the samples.")] = 0,
    out: Annotated[
        Path | None, typer.Option(help="The .csv, .tsv or .xlsx file to write. By default, standard output.")
    ] = None,
    encoding: Encoding = None,
    **options: Any,
) -> None:
    """Write a table of the effort at each word of your stimuli.

    Example: rllib-parse read stimuli.xlsx --column sentence --out effort.csv

    With one word a row: rllib-parse read words.csv --column word --item story --spillover 2
    """
    if unfinished and unfinished_if:
        raise InputError("give --unfinished or --unfinished-if, and not both")
    with redirect_stdout(sys.stderr):
        rows = rllib_parse.read(
            stimuli,
            run=run,
            grammar=grammar,
            out=out,
            columns=column or (),
            item=item or (),
            position=position or (),
            participant=participant or (),
            sentence_id=sentence_id,
            unfinished=unfinished_if or unfinished,
            measures=measures or (),
            spillover=spillover,
            uncorrected=uncorrected,
            language=language,
            samples=samples,
            seed=seed,
            encoding=encoding,
            language_model=language_model,
            only=only,
            by=by,
            region_mark=region_mark,
            nodes=nodes,
            trees=trees,
            trees_at=trees_at,
            single_words=single_words,
            **typed_flags(options),
        )
    if not out:
        print_document(tables.csv_text(rows))
        return
    summary = f"Wrote {len(rows):,} rows to {out}."
    for name, title in COUNTED_COLUMNS.items():
        if name in rows[0]:
            summary += f" {title}: {sum(bool(row[name]) for row in rows):,}."
    print_written(summary, out, trees)


def view(
    run: Annotated[
        str, typer.Argument(help="A run, 'standard', or an NLTK CFG file for the least-effort policy.")
    ],
    sentence: Annotated[str, typer.Argument(help="In quotes. A --level has one of its own.")] = "",
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("episode.html"),
    encoding: Encoding = None,
    grammar: Annotated[Path | None, typer.Option(help="An NLTK CFG file for the run to play.")] = None,
    level: Level = None,
    region_mark: RegionMark = None,
    **options: Any,
) -> None:
    """Write a page that steps through the reading of one sentence.

    For a chart agent or a grammar, it marks each step that the oracle would not have taken.

    Example: rllib-parse view runs/reader "The old horse fell." --out horse.html
    """
    with redirect_stdout(sys.stderr):
        rllib_parse.view(
            run,
            sentence,
            out,
            encoding,
            grammar=grammar,
            level=level,
            region_mark=region_mark,
            **typed_flags(options),
        )
    print_written(f"Open {out} in a browser, and use the arrow keys.", out)


def study(
    name: Annotated[Study, typer.Argument(help="Which study.")],
    run: Annotated[str | None, typer.Argument(help="The reader. By default, the standard one.")] = None,
    human: Annotated[Path | None, typer.Option(help="garden-path: people's effects by item.")] = None,
    surprisal: Annotated[
        Path | None, typer.Option(help="natural-stories: your table, by item and zone.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="The column of surprisal, or of your sentences or words.")
    ] = None,
    split: Annotated[str | None, typer.Option(help="held-out: validation, or by default test.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the tables and the plot.")] = Path("study"),
    as_json: JsonFlag = False,
    encoding: Encoding = None,
    items: Annotated[Path | None, typer.Option(help="garden-path, contrasts: your own pairs.")] = None,
    stimuli: Annotated[Path | None, typer.Option(help="reading-times: your file for `read`.")] = None,
    times: Annotated[Path | None, typer.Option(help="reading-times: your times.")] = None,
    item: Annotated[
        list[str] | None, typer.Option(help="reading-times, if --times has the words: as for `read`.")
    ] = None,
    position: Annotated[list[str] | None, typer.Option(help="With --item, as for `read`.")] = None,
    participant: Annotated[list[str] | None, typer.Option(help="With --item, as for `read`.")] = None,
    sentence_id: Annotated[str | None, typer.Option(help="With --item, as for `read`.")] = None,
    measure: Annotated[str | None, typer.Option(help="ucl, reading-times: the column of times.")] = None,
    language_model: Annotated[
        str | None,
        typer.Option(help="The model whose surprisal is in the baseline, or none. By default, GPT-2."),
    ] = None,
    region_mark: RegionMark = None,
) -> None:
    """Test a reader against people's reading, or against its own held-out trees.

    Example: rllib-parse study garden-path runs/reader --out study
    """
    flags = {
        "human": human,
        "surprisal": surprisal,
        "column": column,
        "split": split,
        "encoding": encoding,
        "items": items,
        "stimuli": stimuli,
        "times": times,
        "item": item or None,
        "position": position or None,
        "participant": participant or None,
        "sentence_id": sentence_id,
        "measure": measure,
        "language_model": language_model,
        "region_mark": region_mark,
    }
    options = {flag: value for flag, value in flags.items() if value is not None}
    _check_study_options(name, options)
    with stdout_to_stderr():
        run_study = getattr(rllib_parse, name.replace("-", "_"))
        results = run_study(run, out=out, **options)
    if as_json:
        print_json(results)
        return
    for title, value in results.items():
        if isinstance(value, list):
            header = [key.replace("_", " ") for key in value[0]]
            rows = [list(row.values()) for row in value]
            if "log_likelihood_gain" in value[0]:  # A word's gain is too small for three decimals.
                rows = [[f"{cell:.4f}" if isinstance(cell, float) else cell for cell in row] for row in rows]
            print_table(title, header, rows)
        else:
            print_text(f"{title.replace('_', ' ')}: {value or 'none'}")
    print_text(f"Written to {out}")


def _check_study_options(name: Study, options: Settings) -> None:
    """Raises `InputError` if the study does not take one of these options, or needs one that is missing."""
    if inapplicable := options.keys() - STUDY_OPTIONS[name]:
        raise InputError(f"{flag_of(inapplicable.pop())} does not apply to the {name} study")
    if name == Study.READING_TIMES and "times" not in options:
        raise InputError("the reading-times study needs --times, with --stimuli or --item")
    if name == Study.CONTRASTS and "items" not in options:
        raise InputError("the contrasts study needs --items")
    if options.get("column") and not ("surprisal" in options or "times" in options):
        raise InputError("--column names a column of the --surprisal file, so give that too")

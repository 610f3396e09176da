import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic.fields import FieldInfo

import rllib_parse
from rllib_parse.cli.flags import Column, Encoding, Groups, RegionMark, fields_of
from rllib_parse.cli.output import print_document, print_written
from rllib_parse.core.family import Family
from rllib_parse.core.registry import built_in_families
from rllib_parse.utils import tables

FLAGS = {"unknown": "Unknown words", "gave_up": "Given up on"}
# The defaults belong to the reader, and so differ from those of a new run.
LIMITS = {
    "word_budget": "The steps or expansions that a word may take. The standard reader has 2000, and a "
    "grammar 100.",
    "max_sentence": "Leave a sentence with more tokens unread. The standard reader and a grammar have 500.",
    "order": "The searcher's order. The standard reader has best-first.",
}


def flag_groups(family: Family) -> Groups:
    fields = fields_of(*(owner.episode_options for owner in built_in_families()), family.episode_options)
    limits = {
        name: FieldInfo(annotation=fields[name].annotation, default=None, description=description)
        for name, description in LIMITS.items()
    }
    return {"The search (by default, as the run's own)": limits}


def read(
    stimuli: Annotated[Path, typer.Argument(help="Plain lines, or a CSV, TSV or .xlsx file with a header.")],
    run: Annotated[str | None, typer.Option(help="The reader. By default, the standard one.")] = None,
    grammar: Annotated[
        Path | None, typer.Option(help="Read under this NLTK CFG or PCFG file, or this treebank's PCFG.")
    ] = None,
    column: Column = None,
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
    """
    options |= {"columns": column or (), "samples": samples, "seed": seed, "encoding": encoding}
    options |= {"language_model": language_model, "only": only, "by": by, "region_mark": region_mark}
    options |= {"nodes": nodes, "trees": trees, "trees_at": trees_at, "single_words": single_words}
    with redirect_stdout(sys.stderr):
        rows = rllib_parse.read(stimuli, run=run, grammar=grammar, out=out, **options)
    if not out:
        print_document(tables.csv_text(rows))
        return
    counts = (
        f" {title}: {sum(bool(row[flag]) for row in rows):,}."
        for flag, title in FLAGS.items()
        if flag in rows[0]
    )
    print_written(f"Wrote {len(rows):,} rows to {out}.{''.join(counts)}", out, trees)

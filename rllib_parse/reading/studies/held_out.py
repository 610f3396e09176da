"""How well a reader parses its own held-out trees, and whether its effort marks its mistakes."""

from typing import Any, cast

import numpy as np

from rllib_parse.evaluation.sentences import input_files
from rllib_parse.nn.export import with_corpus
from rllib_parse.reading.opening import STANDARD, STANDARD_CORPUS, folder_of, open_reader
from rllib_parse.reading.protocol import SHORT, Parse, bounds, f1_resamples, signature
from rllib_parse.reading.search.reader import SearchReader
from rllib_parse.reading.studies.baselines import treebank_pcfg
from rllib_parse.reading.weighted.viterbi import ViterbiParser
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, json_text
from rllib_parse.utils.outputs import output_files, write_output
from rllib_parse.utils.progress import tracked


def held_out(
    run: StrPath | None = None, *, split: str = "test", out: StrPath | None = None
) -> dict[str, Any]:
    """The `accuracy` of the reader and of a PCFG, and the `effort` after right and wrong analyses.

    A searcher has its `orders` in place of that: best first, and any that it has learned.
    """
    targets = output_files(out, ["held_out.json"], input_files(run=run))
    reader = open_reader(run)
    if run in (None, STANDARD):
        reader = SearchReader(with_corpus(cast(SearchReader, reader).policy, folder_of(run), STANDARD_CORPUS))
    task = reader.task
    if not any(example.tree for example in task.examples):
        raise InputError("this study needs the run's own trees, and an export has none")
    parses, tables = reader.held_out(split)
    results: dict[str, Any] = {"accuracy": [], **tables, **signature(reader)}
    short = [one for one in parses if len(one.gold.words()) <= SHORT]
    pcfg = ViterbiParser(
        treebank_pcfg([one.tree for one in task.examples if one.split == "train" and one.tree])
    )
    by_pcfg = []
    for parse in tracked(short, "Parsing with the PCFG"):
        best = pcfg.best_parse(parse.gold.words())
        by_pcfg.append(parse._replace(tree=best.tree if best else None, kept_on=True))
    for parser, tokens, own in (
        ("reader", "any", parses),
        ("reader", f"up to {SHORT}", short),
        ("PCFG", f"up to {SHORT}", by_pcfg),
    ):
        results["accuracy"].append({"parser": parser, "tokens": tokens} | _accuracy(own))
    if targets:
        write_output(targets[0], json_text(results))
    return results


def _accuracy(parses: list[Parse]) -> dict[str, Any]:
    scores = f1_resamples(one[:2] for one in parses)
    return {
        "sentences": len(parses),
        "underivable": sum(not one.is_derivable for one in parses),
        "finished": sum(bool(one.tree) and one.kept_on for one in parses) / (len(parses) or np.nan),
        "f1": float(scores[0]),
        **bounds(scores),
    }

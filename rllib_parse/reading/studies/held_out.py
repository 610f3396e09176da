"""The held-out study: how well a reader parses its treebank, beside a PCFG baseline."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import collapsed
from rllib_parse.data.treebanks import Example
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.nn.export import with_corpus
from rllib_parse.reading.opening import STANDARD, STANDARD_CORPUS, open_reader, reader_folder
from rllib_parse.reading.readers.protocol import MAX_SHORT_TOKENS, Parse, bounds, f1_resamples, version_entry
from rllib_parse.reading.readers.search.reader import SearchReader
from rllib_parse.reading.readers.weighted.viterbi import ViterbiParser
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, json_text
from rllib_parse.utils.outputs import output_files, write_output
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results

UNSEEN_COUNT = 0.5  # For a lexical rule that the open vocabulary adds, but that no tree has.


def held_out(run: StrPath | None = None, *, split: str = "test", out: StrPath | None = None) -> Results:
    """Scores a reader's parses of held-out trees, beside those of a PCFG of its training trees.

    Args:
        run: The folder of a trained reader. By default the standard reader, which needs the corpus `open`.
        split: The split of the run's treebank to parse.
        out: A folder to which to write `held_out.json`.

    Returns:
        Tables by name. `accuracy` has the bracket F1, with its 95% bootstrap interval, of the reader on all
        sentences, and of the reader and the PCFG on those of up to 20 tokens. A chart reader adds `effort`:
        its steps at a token after a right analysis and after a wrong one. A searcher adds `orders`, which
        compares best-first search with any order that it has learned, and its `reader_version`.

    Raises:
        InputError: If the run is not a reader or is an export, which has no trees, or if the output would
            overwrite an input.
    """
    files = output_files(out, ["held_out.json"], input_files(run=run))
    reader = open_reader(run)
    if run in (None, STANDARD):  # It is an export, so its trees must be read from the corpus.
        reader = SearchReader(
            with_corpus(cast(SearchReader, reader).policy, reader_folder(run), STANDARD_CORPUS)
        )
    examples = cast(Sequence[Example], reader.task.examples)
    if not any(example.tree for example in examples):
        raise InputError("this study needs the run's own trees, and an export has none")
    parses, reader_tables = reader.held_out(split)

    short_parses = [parse for parse in parses if len(parse.gold.words()) <= MAX_SHORT_TOKENS]
    training_trees = [example.tree for example in examples if example.split == "train" and example.tree]
    pcfg = ViterbiParser(treebank_pcfg(training_trees))
    pcfg_parses = []
    for parse in tracked(short_parses, "Parsing with the PCFG"):
        best = pcfg.best_parse(parse.gold.words())
        pcfg_parses.append(parse._replace(tree=best.tree if best else None, attached_every_word=True))

    accuracy = [
        _accuracy_row("reader", "any", parses),
        _accuracy_row("reader", f"up to {MAX_SHORT_TOKENS}", short_parses),
        _accuracy_row("PCFG", f"up to {MAX_SHORT_TOKENS}", pcfg_parses),
    ]
    results = {"accuracy": accuracy, **reader_tables, **version_entry(reader)}
    if files:
        write_output(files[0], json_text(results))
    return results


def treebank_pcfg(trees: Sequence[Tree]) -> Grammar:
    """Returns the relative-frequency PCFG of the trees' unbinarised rules, with an open vocabulary."""
    trees = [collapsed(tree) for tree in trees]
    grammar = Grammar.induce(trees, open_vocabulary=True)
    category_numbers = grammar.category_numbers
    counts: Counter[tuple[int, tuple[int, ...]]] = Counter()
    for tree in trees:
        for label, children in tree.subtrees():
            rhs = (
                grammar.encode([child])[0] if isinstance(child, str) else category_numbers[child.label]
                for child in children
            )
            counts[category_numbers[label], tuple(rhs)] += 1
        if grammar.has_added_root:
            counts[grammar.start, (category_numbers[tree.label],)] += 1
    return grammar.weighted([counts.get(rule, UNSEEN_COUNT) for rule in grammar.rules])


def _accuracy_row(parser: str, lengths: str, parses: list[Parse]) -> Results:
    resamples = f1_resamples((parse.gold, parse.tree) for parse in parses)
    finished = sum(bool(parse.tree) and parse.attached_every_word for parse in parses)
    return {
        "parser": parser,
        "tokens": lengths,
        "sentences": len(parses),
        "underivable": sum(not parse.is_derivable for parse in parses),
        "finished": finished / len(parses) if parses else np.nan,
        "f1": float(resamples[0]),
        **bounds(resamples),
    }

"""How well a reader parses its own held-out trees, and whether its effort marks its mistakes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rllib_parse.core.errors import InputError
from rllib_parse.core.files import StrPath, json_text, output_folder, write_output
from rllib_parse.core.progress import tracked
from rllib_parse.corpora.tree import Tree
from rllib_parse.evaluation.intervals import ratio_resamples, sum_resamples
from rllib_parse.families.chart.env.sentence import ChartSentence
from rllib_parse.families.chart.kernels.edges import DOT, END
from rllib_parse.families.chart.reader.effort import Reading, current_analysis, open_reader, read_all
from rllib_parse.families.chart.reader.searching import BATCH, Searched, Searcher, finish, searched_in
from rllib_parse.families.chart.studies.pcfg import TreebankPCFG
from rllib_parse.families.chart.treebank.scores import BRACKET_TALLIES, bracket_tallies, f1

SHORT = 20  # The most tokens in a sentence that the PCFG parses.


class _Parse(NamedTuple):
    gold: Tree
    tree: Tree | None
    kept_on: bool  # Whether no word was given up.
    is_derivable: bool = True


def held_out(
    run: StrPath | None = None, *, split: str = "test", out: StrPath | None = None
) -> dict[str, Any]:
    """The `accuracy` of the reader and of a PCFG, and the `effort` after right and wrong analyses.

    A searcher has its `orders` in place of that: best first, and as learned.
    """
    out = out and output_folder(out)
    reader = open_reader(run)
    task: Any = reader.env.task
    if not any(example.tree for example in task.examples):
        raise InputError("this study needs the run's own trees, and an export has none")
    results: dict[str, Any] = {"accuracy": []}
    if isinstance(reader, Searcher):
        examples, readings, results["orders"] = _searches(reader, split)
        parses = [
            _Parse(one.tree, reading.tree, not reading.given_up)
            for one, reading in zip(examples, readings, strict=True)
        ]
    else:
        examples = [task.examples[index] for index in task.indices(split)]
        sentences = list(map(reader.env.prepared, task.indices(split)))
        everything = list(zip(sentences, read_all(reader, [one.words for one in sentences]), strict=True))
        results["effort"] = _effort(
            [(one, reading) for one, reading in everything if len(one.words) <= SHORT]
        )
        parses = [
            _Parse(example.tree, reading.tree, not reading.given_up, one.gold.is_derivable)
            for example, (one, reading) in zip(examples, everything, strict=True)
        ]
    short = [one for one in parses if len(one.gold.words()) <= SHORT]
    pcfg = TreebankPCFG([one.tree for one in task.examples if one.split == "train" and one.tree])
    by_pcfg = [
        one._replace(tree=pcfg.best_parse(one.gold.words()), kept_on=True)
        for one in tracked(short, "Parsing with the PCFG")
    ]
    for parser, tokens, own in (
        ("reader", "any", parses),
        ("reader", f"up to {SHORT}", short),
        ("PCFG", f"up to {SHORT}", by_pcfg),
    ):
        results["accuracy"].append({"parser": parser, "tokens": tokens} | _accuracy(own))
    if out:
        write_output(Path(out, "held_out.json"), json_text(results))
    return results


def _interval(resamples: np.ndarray) -> dict[str, float]:
    return dict(zip(("low", "high"), np.percentile(resamples[1:], [2.5, 97.5]).tolist(), strict=True))


def _f1_resamples(pairs: Iterable[tuple[Tree, Tree | None]]) -> np.ndarray:
    tallies = np.array([bracket_tallies(gold.brackets(), tree) for gold, tree in pairs], float)
    with np.errstate(invalid="ignore"):
        return f1(*sum_resamples(tallies.reshape(-1, len(BRACKET_TALLIES))).T)


def _accuracy(parses: list[_Parse]) -> dict[str, Any]:
    scores = _f1_resamples(one[:2] for one in parses)
    return {
        "sentences": len(parses),
        "underivable": sum(not one.is_derivable for one in parses),
        "finished": sum(bool(one.tree) and one.kept_on for one in parses) / (len(parses) or np.nan),
        "f1": float(scores[0]),
        **_interval(scores),
    }


def _searches(reader: Searcher, split: str) -> tuple[list[Any], list[Searched], list[dict[str, Any]]]:
    """The examples, their searches in the run's order, and a row for each order and their difference."""
    default, rows, figures = reader.env.options.order.replace("auto", "best-first"), [], []
    kept: list[Searched] = []
    for order in ("best-first", "learned"):
        env, searched = reader.env.variant(order=order, split=split), []
        examples = [env.task.examples[index] for index in env.examples]
        for first in tracked(range(0, len(examples), BATCH), f"Searching, {order}"):
            slots = np.arange(len(batch := env.examples[first : first + BATCH]))
            for slot, example in enumerate(batch):
                env.reset(slot, example)
            finish(env, reader.policy, slots)
            searched += [searched_in(env, slot) for slot in range(len(batch))]
        efforts = [[len(work.expanded) for work in one.work()] for one in searched]
        scores = _f1_resamples(
            (one.tree, reading.tree) for one, reading in zip(examples, searched, strict=True)
        )
        figures.append(
            np.array([scores, ratio_resamples(*np.array([(sum(own), len(own)) for own in efforts]).T)])
        )
        tail = np.percentile(np.concatenate(efforts), [50, 99]).tolist()
        rows.append(_order_row(order + " (the default)" * (order == default), figures[-1], tail))
        kept = searched if order == default else kept
    return (
        examples,
        kept,
        [*rows, _order_row("learned less best-first", figures[1] - figures[0], [None, None])],
    )


def _order_row(order: str, resamples: np.ndarray, tail: list) -> dict[str, Any]:
    row: dict[str, Any] = {"order": order}
    for name, own in zip(("f1", "expansions"), resamples, strict=True):
        row |= {name: float(own[0])} | {f"{name}_{end}": value for end, value in _interval(own).items()}
    return row | dict(zip(("median_expansions", "p99_expansions"), tail, strict=True))


def _effort(sentences: list[tuple[ChartSentence, Reading]]) -> list[dict[str, Any]]:
    """A token's earlier analysis is the edge that was left waiting for it, and is wrong if it is not gold.

    Extra steps are those beyond the gold edges that end at the token. Sentences given up on are left out.
    """
    sums = np.zeros(
        (len(sentences), 2, 3)
    )  # By whether it was wrong: the tokens, the steps, the extra steps.
    for own, (prepared, reading) in zip(sums, sentences, strict=True):
        gold = {edge[: DOT + 1] for edge in prepared.gold.edges}
        if reading.given_up or not prepared.gold.is_derivable:
            continue
        for end, (before, work) in enumerate(zip(reading.charts(), reading.work()[1:], strict=False), 2):
            waiting = before[current_analysis(prepared.grammar, before)[0]]
            needed = sum(edge[END] == end for edge in gold)
            own[int(tuple(waiting.tolist()) not in gold)] += 1, len(work), len(work) - needed
    rows = []
    for place, measure in enumerate(("steps", "extra steps"), 1):
        right, wrong = (ratio_resamples(sums[:, was, place], sums[:, was, 0]) for was in range(2))
        counts = dict(zip(("right_tokens", "wrong_tokens"), map(int, sums[:, :, 0].sum(0)), strict=True))
        means = {
            "after_right": float(right[0]),
            "after_wrong": float(wrong[0]),
            "difference": float(wrong[0] - right[0]),
        }
        rows.append({"measure": measure, **counts, **means, **_interval(wrong - right)})
    return rows

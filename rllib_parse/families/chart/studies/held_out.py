"""How well a reader parses its own held-out trees, and whether its effort marks its mistakes."""

from pathlib import Path
from typing import Any

import numpy as np

from rllib_parse.core.errors import InputError
from rllib_parse.core.files import StrPath, json_text, output_folder, write_output
from rllib_parse.core.progress import tracked
from rllib_parse.corpora.tree import Tree
from rllib_parse.evaluation.intervals import ratio_resamples, sum_resamples
from rllib_parse.families.chart.env.sentence import ChartSentence
from rllib_parse.families.chart.kernels.edges import DOT, END
from rllib_parse.families.chart.reader.effort import Reading, current_analysis, open_reader, read_all
from rllib_parse.families.chart.studies.pcfg import TreebankPCFG
from rllib_parse.families.chart.treebank.scores import BRACKET_TALLIES, bracket_tallies, f1

SHORT = 20  # The most tokens in a sentence that the PCFG parses.


def held_out(
    run: StrPath | None = None, *, split: str = "test", out: StrPath | None = None
) -> dict[str, Any]:
    """The `accuracy` of the reader and of a PCFG, and the `effort` after right and wrong analyses."""
    out = out and output_folder(out)
    reader = open_reader(run)
    task = reader.env.task
    if not any(example.tree for example in task.examples):
        raise InputError("this study needs the run's own trees, and an export has none")
    sentences = [reader.env.prepared(example) for example in task.indices(split)]
    everything = list(
        zip(sentences, read_all(reader, [prepared.words for prepared in sentences]), strict=True)
    )
    short = [(prepared, reading) for prepared, reading in everything if len(prepared.words) <= SHORT]
    pcfg = TreebankPCFG(
        [example.tree for example in task.examples if example.split == "train" and example.tree]
    )
    accuracy = [
        {"parser": "reader", "tokens": tokens}
        | _accuracy([(prepared, reading.tree, not reading.given_up) for prepared, reading in own])
        for tokens, own in (("any", everything), (f"up to {SHORT}", short))
    ]
    parses = [
        (prepared, tree := pcfg.best_parse(prepared.words), bool(tree))
        for prepared, _ in tracked(short, "Parsing with the PCFG")
    ]
    results = {
        "accuracy": [*accuracy, {"parser": "PCFG", "tokens": f"up to {SHORT}"} | _accuracy(parses)],
        "effort": _effort(short),
    }
    if out:
        write_output(Path(out, "held_out.json"), json_text(results))
    return results


def _interval(resamples: np.ndarray) -> dict[str, float]:
    return dict(zip(("low", "high"), np.percentile(resamples[1:], [2.5, 97.5]).tolist(), strict=True))


def _accuracy(parses: list[tuple[ChartSentence, Tree | None, bool]]) -> dict[str, Any]:
    tallies = np.array([bracket_tallies(prepared.gold.brackets, tree) for prepared, tree, _ in parses], float)
    with np.errstate(invalid="ignore"):
        scores = f1(*sum_resamples(tallies.reshape(-1, len(BRACKET_TALLIES))).T)
    return {
        "sentences": len(parses),
        "underivable": sum(not prepared.gold.is_derivable for prepared, *_ in parses),
        "finished": sum(bool(tree) and kept_on for _, tree, kept_on in parses) / (len(parses) or np.nan),
        "f1": float(scores[0]),
        **_interval(scores),
    }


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

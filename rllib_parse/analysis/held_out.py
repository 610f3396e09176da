"""How well a reader parses its own held-out trees, and whether its effort marks its mistakes."""

from pathlib import Path
from typing import Any

import numpy as np

from rllib_parse.analysis.intervals import ratio_resamples
from rllib_parse.corpora.tree import Tree
from rllib_parse.envs.problems import Problem
from rllib_parse.errors import InputError
from rllib_parse.evaluation.effort import Reading, current_analysis, open_reader, read_all
from rllib_parse.evaluation.pcfg import TreebankPCFG
from rllib_parse.files import StrPath, json_text, write_output
from rllib_parse.parsing.edges import DOT, END

SHORT = 20  # The most tokens in a sentence that the PCFG parses.


def held_out(
    run: StrPath | None = None, *, split: str = "test", out: StrPath | None = None
) -> dict[str, Any]:
    """The `accuracy` of the reader and of a PCFG, and the `effort` after right and wrong analyses."""
    reader = open_reader(run)
    task = reader.env.task
    if not any(example.tree for example in task.examples):
        raise InputError("this study needs the run's own trees, and an export has none")
    problems = [reader.env.problem(example) for example in task.indices(split)]
    everything = list(zip(problems, read_all(reader, [problem.words for problem in problems]), strict=True))
    short = [(problem, reading) for problem, reading in everything if len(problem.words) <= SHORT]
    pcfg = TreebankPCFG(
        [example.tree for example in task.examples if example.split == "train" and example.tree]
    )
    accuracy = [
        {"parser": "reader", "tokens": tokens}
        | _accuracy([(problem, reading.tree, not reading.given_up) for problem, reading in own])
        for tokens, own in (("any", everything), (f"up to {SHORT}", short))
    ]
    parses = [(problem, tree := pcfg.best_parse(problem.words), bool(tree)) for problem, _ in short]
    results = {
        "accuracy": [*accuracy, {"parser": "PCFG", "tokens": f"up to {SHORT}"} | _accuracy(parses)],
        "effort": _effort(short),
    }
    if out:
        write_output(Path(out, "held_out.json"), json_text(results))
    return results


def _interval(resamples: np.ndarray) -> dict[str, float]:
    return dict(zip(("low", "high"), np.percentile(resamples[1:], [2.5, 97.5]).tolist(), strict=True))


def _accuracy(parses: list[tuple[Problem, Tree | None, bool]]) -> dict[str, Any]:
    """A sentence with no tree has built no bracket."""
    counts = np.zeros((len(parses), 2))
    for own, (problem, tree, _) in zip(counts, parses, strict=True):
        gold = problem.gold.brackets
        built = tree.brackets() if tree else gold - gold
        own[:] = 2 * (gold & built).total(), gold.total() + built.total()
    f1 = ratio_resamples(counts[:, 0], counts[:, 1])
    return {
        "sentences": len(parses),
        "underivable": sum(not problem.gold.is_derivable for problem, *_ in parses),
        "finished": sum(bool(tree) and kept_on for _, tree, kept_on in parses) / (len(parses) or np.nan),
        "f1": float(f1[0]),
        **_interval(f1),
    }


def _effort(sentences: list[tuple[Problem, Reading]]) -> list[dict[str, Any]]:
    """A token's earlier analysis is the edge that was left waiting for it, and is wrong if it is not gold.

    Extra steps are those beyond the gold edges that end at the token. Sentences given up on are left out.
    """
    sums = np.zeros(
        (len(sentences), 2, 3)
    )  # By whether it was wrong: the tokens, the steps, the extra steps.
    for own, (problem, reading) in zip(sums, sentences, strict=True):
        gold = {edge[: DOT + 1] for edge in problem.gold.edges}
        if reading.given_up or not problem.gold.is_derivable:
            continue
        for end, (before, work) in enumerate(zip(reading.charts(), reading.work()[1:], strict=False), 2):
            waiting = before[current_analysis(problem.grammar, before)[0]]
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

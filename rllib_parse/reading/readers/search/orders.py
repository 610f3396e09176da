"""Compares the learned order of search with best-first search, on held-out trees."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rllib_parse.envs.agenda.packed import PackedAgendaEnv
from rllib_parse.evaluation.intervals import ratio_resamples
from rllib_parse.reading.readers.protocol import Parse, bounds, f1_resamples
from rllib_parse.reading.readers.search.readings import BATCH, finish_searches
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy


class OrderScores(NamedTuple):
    """How one order did on a split. Each array has the estimate, and then its bootstrap resamples."""

    parses: list[Parse]
    f1: np.ndarray
    expansions: np.ndarray  # The mean for a token.
    percentiles: list[float]  # The median and the 99th percentile of the expansions at a token.


def compare_orders(env: PackedAgendaEnv, policy: "Policy", split: str) -> tuple[list[Parse], list[Results]]:
    """Returns a split's parses in the run's own order, and a row for each order and for their difference.

    An untrained policy searches best first, so it gets only that row.
    """
    from rllib_parse.envs.agenda.model import Distance

    is_untrained = isinstance(policy.model, Distance) and not policy.model.distance.weight.any()
    orders = ["best-first"] if is_untrained else ["best-first", "learned"]
    default = "learned" if env.options.order == "learned" and not is_untrained else "best-first"
    scores_by_order = {order: _score_order(env.variant(order=order, split=split), policy) for order in orders}

    rows = []
    for order, scores in scores_by_order.items():
        name = f"{order} (the default)" if order == default else order
        rows.append(_table_row(name, scores.f1, scores.expansions, scores.percentiles))
    if not is_untrained:
        learned, best_first = scores_by_order["learned"], scores_by_order["best-first"]
        f1_gain = learned.f1 - best_first.f1
        extra_expansions = learned.expansions - best_first.expansions
        rows.append(_table_row("learned less best-first", f1_gain, extra_expansions, [None, None]))
    return scores_by_order[default].parses, rows


def _score_order(env: PackedAgendaEnv, policy: "Policy") -> OrderScores:
    """Searches the environment's split in the environment's order."""
    readings = []
    for start in tracked(range(0, len(env.examples), BATCH), f"Searching, {env.options.order}"):
        batch = env.examples[start : start + BATCH]
        for slot, example in enumerate(batch):
            env.reset(slot, example)
        readings += finish_searches(env, policy, len(batch))
    parses = [
        Parse(env.task.examples[example].tree, reading.tree, not reading.given_up)
        for example, reading in zip(env.examples, readings, strict=True)
    ]
    expansions = [[len(work.expanded) for work in reading.work_by_token()] for reading in readings]
    totals = np.array([sum(by_token) for by_token in expansions])
    lengths = np.array([len(by_token) for by_token in expansions])
    return OrderScores(
        parses=parses,
        f1=f1_resamples((parse.gold, parse.tree) for parse in parses),
        expansions=ratio_resamples(totals, lengths),
        percentiles=np.percentile(np.concatenate(expansions), [50, 99]).tolist(),
    )


def _table_row(
    order: str, f1: np.ndarray, expansions: np.ndarray, percentiles: Sequence[float | None]
) -> Results:
    row: Results = {"order": order}
    for name, resamples in (("f1", f1), ("expansions", expansions)):
        row[name] = float(resamples[0])
        row |= {f"{name}_{side}": bound for side, bound in bounds(resamples).items()}
    row["median_expansions"], row["p99_expansions"] = percentiles
    return row

"""Compares the learned order of search with best first, on held-out trees."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rllib_parse.envs.agenda.packed import PackedAgendaEnv
from rllib_parse.evaluation.intervals import ratio_resamples
from rllib_parse.reading.protocol import bounds, f1_resamples
from rllib_parse.reading.search.readings import BATCH, Searched, finish, searched_in
from rllib_parse.utils.progress import tracked

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy


def both_orders(
    own: PackedAgendaEnv, policy: "Policy", split: str
) -> tuple[list[Any], list[Searched], list[dict[str, Any]]]:
    """The examples, their searches in the run's order, and a row for each order and their difference."""
    from rllib_parse.envs.agenda.model import Distance

    is_untrained = isinstance(policy.model, Distance) and not policy.model.distance.weight.any()
    default = "learned" if own.options.order == "learned" and not is_untrained else "best-first"
    rows, figures, kept = [], [], list[Searched]()
    for order in ["best-first"] if is_untrained else ["best-first", "learned"]:
        env, searched = own.variant(order=order, split=split), []
        examples = [env.task.examples[index] for index in env.examples]
        for first in tracked(range(0, len(examples), BATCH), f"Searching, {order}"):
            slots = np.arange(len(batch := env.examples[first : first + BATCH]))
            for slot, example in enumerate(batch):
                env.reset(slot, example)
            finish(env, policy, slots)
            searched += [searched_in(env, slot) for slot in range(len(batch))]
        efforts = [[len(work.expanded) for work in one.work()] for one in searched]
        scores = f1_resamples(
            (one.tree, reading.tree) for one, reading in zip(examples, searched, strict=True)
        )
        figures.append(
            np.array([scores, ratio_resamples(*np.array([(sum(one), len(one)) for one in efforts]).T)])
        )
        tail = np.percentile(np.concatenate(efforts), [50, 99]).tolist()
        rows.append(_order_row(order + " (the default)" * (order == default), figures[-1], tail))
        kept = searched if order == default else kept
    if not is_untrained:
        rows.append(_order_row("learned less best-first", figures[1] - figures[0], [None, None]))
    return examples, kept, rows


def _order_row(order: str, resamples: np.ndarray, tail: list) -> dict[str, Any]:
    row: dict[str, Any] = {"order": order}
    for name, own in zip(("f1", "expansions"), resamples, strict=True):
        row |= {name: float(own[0])} | {f"{name}_{end}": value for end, value in bounds(own).items()}
    return row | dict(zip(("median_expansions", "p99_expansions"), tail, strict=True))

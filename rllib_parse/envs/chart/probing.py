"""Finds a sentence's gold edges from the rewards alone, for `--algo probing`.

The reward of a step says whether its edge is gold. A tree's edges can be built in one order, in which each is
made from the one before, and a word is read whenever the latest edge is incomplete. So the next gold edge is
always among the few that can be made from the latest one, and trying those in turn finds it.

Nothing here reads the episode's gold tree.
"""

import numpy as np

from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.chart import EDGE_WIDTH
from rllib_parse.envs.chart.kernels.dots import symbol_after_dot
from rllib_parse.envs.chart.kernels.edges import CHILD, COMPLETE, DOT, END, KIND, PREDICT, RULE, START, SYMBOL
from rllib_parse.envs.chart.kernels.gold import gold_of_edges
from rllib_parse.utils.compiled import NONE, Record, jit


class TreeProbe:
    """The gold edges that rewards have revealed of the sentence in one slot. See `Probe` for the protocol."""

    def __init__(self, pool: Record, slot: int, rewarded: np.ndarray | None = None) -> None:
        self.pool = pool
        self.slot = slot
        # [edges, EDGE_WIDTH]: the leaves and the rewarded edges, in the order in which they were added.
        self.rewarded = np.empty((0, EDGE_WIDTH), np.int32) if rewarded is None else rewarded
        self._gold: Record | None = None  # They are indexed when labels are first asked for.

    def record(self, reward: float) -> None:
        self.rewarded = _with_latest_edge(self.pool, self.slot, self.rewarded, reward)

    def search_costs(self) -> np.ndarray | None:
        is_worth_trying = _next_edges(self.pool, self.slot, self.rewarded)
        return (~is_worth_trying).astype(np.float32) if is_worth_trying.any() else None

    def label_costs(self) -> np.ndarray | None:
        if self._gold is None:
            self._gold = _gold_of_whole_words(self.pool, self.slot, self.rewarded)
        costs = _costs_under(self.pool, self.slot, self._gold)
        return costs if len(costs) else None


@jit
def _with_latest_edge(pool: Record, slot: int, rewarded: np.ndarray, reward: float) -> np.ndarray:
    """Returns `rewarded`, followed by the latest step's edge if that is a leaf or was rewarded."""
    episode = pool.episodes[slot]
    # The latest step's edge need not be the chart's last, since giving up on a word reads the next.
    edge = episode.chart.edges[episode.steps - 1 : episode.steps]
    # The edge that finishes a parse earns the whole reward only if the tree is right.
    gold_reward = pool.reward_parse if episode.chart.is_parsed else pool.reward_useful
    return np.concatenate((rewarded, edge)) if reward == gold_reward or edge[0, RULE] == NONE else rewarded


@jit
def _next_edges(pool: Record, slot: int, rewarded: np.ndarray) -> np.ndarray:
    """Returns a mask [candidates] of those that could follow the rewarded edges in a tree.

    It is all false once a word has been given up on.
    """
    chart = pool.episodes[slot].chart
    could_follow = np.zeros(chart.candidate_count, np.bool_)
    if chart.restart:
        return could_follow
    if not len(rewarded) or symbol_after_dot(chart.tables, rewarded[-1]) != NONE:
        could_follow[0] = chart.can_scan
        return could_follow

    start, end, symbol = rewarded[-1, START], rewarded[-1, END], rewarded[-1, SYMBOL]
    waiting = rewarded[rewarded[:, END] == start][-1:]  # The edge that ended the word before, if any.
    fits_waiting = len(waiting) > 0 and symbol_after_dot(chart.tables, waiting[0]) == symbol
    candidates = chart.candidates
    for choice in np.flatnonzero(candidates[: chart.candidate_count, END] == end):
        row = candidates[choice]
        if row[KIND] == PREDICT:
            could_follow[choice] = row[START] == start and chart.edges[row[CHILD], SYMBOL] == symbol
        elif row[KIND] == COMPLETE and fits_waiting:
            extended = waiting[0, START], waiting[0, RULE], waiting[0, DOT] + 1
            could_follow[choice] = (row[START], row[RULE], row[DOT]) == extended
    return could_follow


@jit
def _gold_of_whole_words(pool: Record, slot: int, rewarded: np.ndarray) -> Record:
    """Returns a `GOLD` record of the rewarded edges, up to the last word at which none is missing."""
    chart = pool.episodes[slot].chart
    latest = rewarded[-1]
    is_root = latest[SYMBOL] == chart.tables.start and latest[END] - latest[START] == len(chart.sentence)
    ends_word = is_root or symbol_after_dot(chart.tables, latest) != NONE
    word_count = latest[END] - (not ends_word)
    edges = rewarded[(rewarded[:, RULE] != NONE) & (rewarded[:, END] <= word_count)]
    return gold_of_edges(chart.tables, edges, word_count)


@jit
def _costs_under(pool: Record, slot: int, gold: Record) -> np.ndarray:
    """Returns the costs [candidates] under `gold`, or none if the episode has read past its words."""
    chart = pool.episodes[slot].chart
    if chart.words_read >= len(gold.due):
        return np.zeros(0, np.float32)
    costs = np.zeros(chart.candidate_count, np.float32)
    stepping.write_gold_costs(pool, chart, gold, costs)
    return costs

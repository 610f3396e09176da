"""The least-effort reader, for a small grammar of a user's own.

At each word it takes the fewest steps that let it read on, or at the last, that finish. Of equally short
ways it takes the one that, where they first differ, uses the earlier rule. It knows no unread word.
"""

from collections import defaultdict

import numpy as np

from rllib_parse.families.chart.baselines import SCAN_OR_OLDEST
from rllib_parse.families.chart.env.packed import PackedChartEnv
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.kernels import stepping
from rllib_parse.families.chart.kernels.edges import DOT, END, RULE, START

Item = tuple[int, int, int, int]  # An edge's rule, dot, start and end.
Plan = tuple[Item, ...]  # The edges to add, in order.


class LeastEffort:
    """A player. Where no way is open it tries the oldest actions, until the word's budget runs out."""

    def __init__(self, env: PackedChartEnv) -> None:
        self.env = env
        # By slot: the words read, and what is left to do.
        self._plans: dict[int, tuple[int, list[Item]]] = {}

    def __call__(self, slots: np.ndarray) -> np.ndarray:
        return np.array([self._choose(slot) for slot in slots.tolist()])

    def _choose(self, slot: int) -> int:
        words, edges, candidates, end_seen = stepping.view(self.env.pool, slot)
        if slot not in self._plans or self._plans[slot][0] != len(words):
            chart = set(map(tuple, edges[:, [RULE, DOT, START, END]].tolist()))
            origins = [0, *(word + 1 for word in self.env.words_given_up(slot))]
            plan = _cheapest_plan(self.env.grammar, words.tolist(), chart, origins, end_seen)
            self._plans[slot] = len(words), list(plan)
        if not (left := self._plans[slot][1]):
            return SCAN_OR_OLDEST
        return candidates[:, [RULE, DOT, START, END]].tolist().index(list(left.pop(0)))


def _rank(plan: Plan) -> tuple[int, Plan]:
    return len(plan), plan


def _improve(plans: dict, key: object, plan: Plan) -> bool:
    is_better = key not in plans or _rank(plan) < _rank(plans[key])
    if is_better:
        plans[key] = plan
    return is_better


def _cheapest_plan(grammar: Grammar, words: list[int], chart: set, origins: list[int], finish: bool) -> Plan:
    """`origins` are where the start symbol is wanted."""
    size = len(words)
    whole, partial = _inside_plans(grammar, words, chart)
    if finish:
        goals = [whole[size].get((origin, grammar.start)) for origin in (0, origins[-1])]
        return next((plan for plan in goals if plan is not None), ())
    corners = grammar.corners
    wanted: list[dict[int, Plan]] = [{} for _ in range(size + 1)]
    for origin in origins:
        wanted[origin][grammar.start] = ()
    for end in range(1, size + 1):
        for (rule, dot, start, _), own in partial[end].items():
            lhs, rhs = grammar.rules[rule]
            for goal, before in wanted[start].items():
                if goal < len(corners) and corners[goal, lhs]:
                    _improve(wanted[end], rhs[dot], before + own)
    return min(wanted[size].values(), key=_rank, default=())


def _inside_plans(
    grammar: Grammar, words: list[int], chart: set
) -> tuple[list[dict[tuple[int, int], Plan]], list[dict[Item, Plan]]]:
    """By end: the cheapest way to each (start, symbol), and to each incomplete edge."""
    by_corner = defaultdict(list)
    for rule, (_, rhs) in enumerate(grammar.rules):
        by_corner[rhs[0]].append(rule)
    whole: list[dict[tuple[int, int], Plan]] = [{} for _ in range(len(words) + 1)]
    partial: list[dict[Item, Plan]] = [{} for _ in whole]
    for end, word in enumerate(words, 1):
        whole[end][end - 1, word], agenda = (), [(end - 1, word)]
        while agenda:
            middle, symbol = agenda.pop(0)
            made = [((rule, 1, middle, end), ()) for rule in by_corner[symbol]] + [
                ((rule, dot + 1, start, end), before)
                for (rule, dot, start, _), before in partial[middle].items()
                if grammar.rules[rule].rhs[dot] == symbol
            ]
            for item, before in made:
                plan = () if item in chart else (*before, *whole[end][middle, symbol], item)
                lhs, rhs = grammar.rules[item[0]]
                if item[1] < len(rhs):
                    _improve(partial[end], item, plan)
                elif _improve(whole[end], (item[2], lhs), plan):
                    agenda.append((item[2], lhs))
    return whole, partial

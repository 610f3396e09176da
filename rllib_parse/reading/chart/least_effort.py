"""The least-effort reader, for a small grammar of a user's own.

At each word it takes the fewest steps that let it read on, or at the last, that finish. Of equally short
ways it takes the one that, where they first differ, uses the earlier rule. It knows no unread word.
"""

import heapq
from collections import defaultdict

import numpy as np

from rllib_parse.envs.chart.baselines import SCAN_OR_OLDEST
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START
from rllib_parse.envs.chart.packed import PackedChartEnv

ITEM = [RULE, DOT, START, END]
Item = tuple[int, int, int, int]  # An edge's rule, dot, start and end.
Plan = tuple[Item, ...]  # The edges to add, in order.


class LeastEffort:
    """A player. Where no way is open it tries the oldest actions, until the word's budget runs out."""

    def __init__(self, env: PackedChartEnv) -> None:
        self.env = env
        self._by_corner: dict[int, list[int]] = defaultdict(list)
        self._first_children: dict[int, set[int]] = defaultdict(set)  # By category. They are categories too.
        for rule, (lhs, rhs) in enumerate(env.grammar.rules):
            self._by_corner[rhs[0]].append(rule)
            if rhs[0] < len(env.grammar.categories):
                self._first_children[lhs].add(rhs[0])
        self._searches: dict[int, _Search] = {}  # By slot.

    def __call__(self, slots: np.ndarray) -> np.ndarray:
        return np.array([self._choose(slot) for slot in slots.tolist()])

    def _choose(self, slot: int) -> int:
        words, edges, candidates, end_seen = stepping.view(self.env.pool, slot)
        if slot not in self._searches:
            self._searches[slot] = _Search(self.env.grammar, self._by_corner, self._first_children)
        search = self._searches[slot]
        if search.words_read != len(words):
            origins = [0, *(word + 1 for word in self.env.words_given_up(slot))]
            search.catch_up(words.tolist(), edges[len(search.chart) :], origins)
            search.to_do = list(search.finish(origins) if end_seen else search.read_on())
        if not search.to_do:
            return SCAN_OR_OLDEST
        return int((candidates[:, ITEM] == search.to_do.pop(0)).all(1).argmax())


def _rank(plan: Plan) -> tuple[int, Plan]:
    return len(plan), plan


def _improve(plans: dict, key: object, *parts: Plan) -> bool:
    """Keeps the plan that the parts make, if it is the best yet. Most are too long to need joining."""
    if key in plans and sum(map(len, parts)) > len(plans[key]):
        return False
    plan = sum(parts, ())
    is_better = key not in plans or _rank(plan) < _rank(plans[key])
    if is_better:
        plans[key] = plan
    return is_better


class _Search:
    """One sentence's cheapest plans. An edge in the chart is free, and changes none that ends before it."""

    def __init__(
        self, grammar: Grammar, by_corner: dict[int, list[int]], first_children: dict[int, set[int]]
    ) -> None:
        self.grammar, self.by_corner, self.first_children = grammar, by_corner, first_children
        self.chart: set[tuple[int, ...]] = set()
        self.to_do: list[Item] = []
        # By end, the cheapest way to each of these:
        self.whole: list[dict[tuple[int, int], Plan]] = [{}]  # A (start, symbol).
        self.partial: list[dict[int, dict[Item, Plan]]] = [{}]  # An incomplete edge, by its next symbol.
        self.wanted: list[dict[int, Plan]] = [{grammar.start: ()}]  # A symbol that an anchored edge wants.
        self.predicted = [self._left_corners_of(self.wanted[0])]  # A left corner of such a symbol.

    @property
    def words_read(self) -> int:
        return len(self.whole) - 1

    def catch_up(self, words: list[int], new_edges: np.ndarray, origins: list[int]) -> None:
        """`origins` are where the start symbol is wanted."""
        self.chart.update(map(tuple, new_edges[:, ITEM].tolist()))
        stale = max(1, min(int(new_edges[:, END].min()), self.words_read))
        del self.whole[stale:], self.partial[stale:], self.wanted[stale:], self.predicted[stale:]
        for end in range(stale, len(words) + 1):
            self._add_inside(end, words[end - 1])
            self._add_wanted(end, end in origins)

    def finish(self, origins: list[int]) -> Plan:
        goals = [self.whole[-1].get((origin, self.grammar.start)) for origin in (0, origins[-1])]
        return next((plan for plan in goals if plan is not None), ())

    def read_on(self) -> Plan:
        return min(self.wanted[-1].values(), key=_rank, default=())

    def _add_inside(self, end: int, word: int) -> None:
        whole: dict[tuple[int, int], Plan] = {(end - 1, word): ()}
        partial: dict[int, dict[Item, Plan]] = defaultdict(dict)
        # The shortest spans come first, so that each is seldom improved on after it has been used.
        agenda, queued = [(1 - end, word)], {(end - 1, word)}
        while agenda:
            lateness, symbol = heapq.heappop(agenda)
            queued.remove((middle := -lateness, symbol))
            made = [((rule, 1, middle, end), ()) for rule in self.by_corner.get(symbol, ())] + [
                ((rule, dot + 1, start, end), before)
                for (rule, dot, start, _), before in self.partial[middle].get(symbol, {}).items()
            ]
            for item, before in made:
                parts = () if item in self.chart else (before, whole[middle, symbol], (item,))
                lhs, rhs = self.grammar.rules[item[0]]
                if item[1] < len(rhs):
                    _improve(partial[rhs[item[1]]], item, *parts)
                elif _improve(whole, (item[2], lhs), *parts) and (item[2], lhs) not in queued:
                    queued.add((item[2], lhs))
                    heapq.heappush(agenda, (-item[2], lhs))
        self.whole.append(whole)
        self.partial.append(partial)

    def _add_wanted(self, end: int, is_origin: bool) -> None:
        wanted: dict[int, Plan] = {self.grammar.start: ()} if is_origin else {}
        for symbol, edges in self.partial[end].items():
            for (rule, _, start, _), plan in edges.items():
                if (before := self.predicted[start].get(self.grammar.rules[rule].lhs)) is not None:
                    _improve(wanted, symbol, before, plan)
        self.wanted.append(wanted)
        self.predicted.append(self._left_corners_of(wanted))

    def _left_corners_of(self, wanted: dict[int, Plan]) -> dict[int, Plan]:
        """Gives each symbol the cheapest plan of any wanted one that is it, or can begin with it."""
        plans: dict[int, Plan] = {}
        for goal in sorted(wanted, key=lambda symbol: _rank(wanted[symbol])):
            pending = [goal]
            while pending:
                if (symbol := pending.pop()) not in plans:
                    plans[symbol] = wanted[goal]
                    pending += self.first_children.get(symbol, ())
        return plans

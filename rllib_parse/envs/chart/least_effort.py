"""The least-effort policy, which reads self-paced by searching, and needs no training.

At each word it takes the fewest steps that let it read the next word, or at the last word, that finish the
parse. Between equally short plans, it takes the one with the earlier rule where they first differ. It never
looks at an unread word.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable
from functools import cache

import numpy as np

from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START
from rllib_parse.envs.chart.packed import PackedChartEnv

SCAN_OR_OLDEST = 0  # The first candidate is scan if that is licensed, and otherwise the oldest.
ITEM_COLUMNS = [RULE, DOT, START, END]
Item = tuple[int, int, int, int]  # An edge's rule, dot, start and end.
Plan = tuple[Item, ...]  # The edges to add, in order.


class LeastEffort:
    """Maps slots of the environment to actions.

    Where no plan attaches a word, it takes the oldest actions until the word's budget runs out.
    """

    def __init__(self, env: PackedChartEnv) -> None:
        self.env = env
        self._corner_index = cache(_corner_index)  # Generated episodes each have a grammar of their own.
        self._searches: dict[int, _Search] = {}  # By slot.

    def __call__(self, slots: np.ndarray) -> np.ndarray:
        return np.array([self._choose(slot) for slot in slots.tolist()])

    def _choose(self, slot: int) -> int:
        """Returns the next action of the slot's plan, and plans again after each new word."""
        words, edges, candidates, end_seen = stepping.view(self.env.pool, slot)
        if slot not in self._searches:
            grammar = self.env.playing(slot).grammar
            self._searches[slot] = _Search(grammar, *self._corner_index(grammar))
        search = self._searches[slot]
        if search.words_read != len(words):
            origins = [0, *(word + 1 for word in self.env.words_given_up(slot))]
            search.catch_up(words.tolist(), edges[len(search.chart) :], origins)
            search.plan = list(search.finish(origins) if end_seen else search.read_on())
        if not search.plan:
            return SCAN_OR_OLDEST
        next_edge = search.plan.pop(0)
        return int((candidates[:, ITEM_COLUMNS] == next_edge).all(1).argmax())


def _corner_index(grammar: Grammar) -> tuple[dict[int, list[int]], dict[int, set[int]]]:
    """Returns the rules by their first symbol, and by category, the categories with which its rules begin."""
    rules_by_corner, first_children = defaultdict(list), defaultdict(set)
    for rule, (lhs, rhs) in enumerate(grammar.rules):
        rules_by_corner[rhs[0]].append(rule)
        if rhs[0] < len(grammar.categories):
            first_children[lhs].add(rhs[0])
    return rules_by_corner, first_children


def _rank(plan: Plan) -> tuple[int, Plan]:
    """Orders plans by length, and then by their rules."""
    return len(plan), plan


def _improve(plans: dict, key: Hashable, *parts: Plan) -> bool:
    """Stores the concatenation of `parts` under `key` if it is the best plan yet, and returns whether it is.

    Lengths are compared first, since most plans are too long to be worth concatenating.
    """
    if key in plans and sum(map(len, parts)) > len(plans[key]):
        return False
    plan = sum(parts, ())
    is_better = key not in plans or _rank(plan) < _rank(plans[key])
    if is_better:
        plans[key] = plan
    return is_better


class _Search:
    """An Earley-style table of the cheapest plan for each edge of one sentence.

    An edge that is already in the chart costs nothing. It changes no plan that ends before it, so the earlier
    columns are kept from word to word.
    """

    def __init__(
        self, grammar: Grammar, rules_by_corner: dict[int, list[int]], first_children: dict[int, set[int]]
    ) -> None:
        self.grammar = grammar
        self.rules_by_corner = rules_by_corner
        self.first_children = first_children
        self.chart: set[tuple[int, ...]] = set()
        self.plan: list[Item] = []  # The edges still to add at this word.
        # By end position, the cheapest plan for each of these:
        self.whole: list[dict[tuple[int, int], Plan]] = [{}]  # A complete (start, symbol).
        self.partial: list[dict[int, dict[Item, Plan]]] = [{}]  # An incomplete edge, by its next symbol.
        self.wanted: list[dict[int, Plan]] = [{grammar.start: ()}]  # A symbol that an anchored edge wants.
        self.predicted = [self._left_corners_of(self.wanted[0])]  # A left corner of such a symbol.

    @property
    def words_read(self) -> int:
        return len(self.whole) - 1

    def catch_up(self, words: list[int], new_edges: np.ndarray, origins: list[int]) -> None:
        """Recomputes the columns that new edges or words affect.

        `origins` are the positions where a sentence may start: 0, and after each word that was given up.
        """
        self.chart.update(map(tuple, new_edges[:, ITEM_COLUMNS].tolist()))
        first_stale = max(1, min(int(new_edges[:, END].min()), self.words_read))
        for columns in (self.whole, self.partial, self.wanted, self.predicted):
            del columns[first_stale:]
        for end in range(first_stale, len(words) + 1):
            self._add_inside(end, words[end - 1])
            self._add_wanted(end, end in origins)

    def finish(self, origins: list[int]) -> Plan:
        """Returns the cheapest plan that parses the whole sentence, or else the part from its last origin."""
        goals = [self.whole[-1].get((origin, self.grammar.start)) for origin in (0, origins[-1])]
        return next((plan for plan in goals if plan is not None), ())

    def read_on(self) -> Plan:
        """Returns the cheapest plan after which an anchored edge waits for the next word."""
        return min(self.wanted[-1].values(), key=_rank, default=())

    def _add_inside(self, end: int, word: int) -> None:
        """Appends the columns of `whole` and `partial` for the edges that end at `end`."""
        whole: dict[tuple[int, int], Plan] = {(end - 1, word): ()}
        partial: dict[int, dict[Item, Plan]] = defaultdict(dict)
        # A heap of (-start, symbol). Short spans come first, so that few are improved after they are used.
        agenda = [(1 - end, word)]
        queued = {(end - 1, word)}
        while agenda:
            negated_start, symbol = heapq.heappop(agenda)
            middle = -negated_start
            queued.remove((middle, symbol))
            # The edges that this constituent begins or extends, each with the plan for its earlier children.
            successors: list[tuple[Item, Plan]] = [
                ((rule, 1, middle, end), ()) for rule in self.rules_by_corner.get(symbol, ())
            ]
            for (rule, dot, start, _), left_plan in self.partial[middle].get(symbol, {}).items():
                successors.append(((rule, dot + 1, start, end), left_plan))
            for item, left_plan in successors:
                rule, dot, start, _ = item
                parts = () if item in self.chart else (left_plan, whole[middle, symbol], (item,))
                lhs, rhs = self.grammar.rules[rule]
                if dot < len(rhs):
                    _improve(partial[rhs[dot]], item, *parts)
                elif _improve(whole, (start, lhs), *parts) and (start, lhs) not in queued:
                    queued.add((start, lhs))
                    heapq.heappush(agenda, (-start, lhs))
        self.whole.append(whole)
        self.partial.append(partial)

    def _add_wanted(self, end: int, is_origin: bool) -> None:
        """Appends the columns of `wanted` and `predicted` for position `end`."""
        wanted: dict[int, Plan] = {self.grammar.start: ()} if is_origin else {}
        for symbol, edges in self.partial[end].items():
            for (rule, _, start, _), plan in edges.items():
                anchoring_plan = self.predicted[start].get(self.grammar.rules[rule].lhs)
                if anchoring_plan is not None:
                    _improve(wanted, symbol, anchoring_plan, plan)
        self.wanted.append(wanted)
        self.predicted.append(self._left_corners_of(wanted))

    def _left_corners_of(self, wanted: dict[int, Plan]) -> dict[int, Plan]:
        """Maps each wanted symbol and each of its left corners to the cheapest plan that predicts it."""
        plans: dict[int, Plan] = {}
        for goal in sorted(wanted, key=lambda symbol: _rank(wanted[symbol])):
            pending = [goal]
            while pending:
                symbol = pending.pop()
                if symbol not in plans:
                    plans[symbol] = wanted[goal]
                    pending += self.first_children.get(symbol, ())
        return plans

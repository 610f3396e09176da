"""Writes each episode's grammar into its observation, for the tasks whose episodes have their own."""

import numpy as np

from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.envs.chart.grammar.grammar import RULE_COLUMNS, Grammar
from rllib_parse.envs.chart.kernels.padding import narrow
from rllib_parse.utils.compiled import Record, jit

GRAMMAR_COLUMNS = ("rules", "categories", "start_symbol")  # Of the states. The first counts rows.
ROW_BYTES, FEW_CHANGES = 2 * len(RULE_COLUMNS), 8


class GrammarTable:
    """The grammars of some episodes, end to end. They are most of an observation's bytes, hence int16."""

    def __init__(self, grammars: list[Grammar]) -> None:
        self._bytes = bytearray().join(map(_bytes_of, grammars))  # Unlike an array, it splices in place.
        self._about = np.array([_columns(one) for one in grammars], np.int32).reshape(
            -1, len(GRAMMAR_COLUMNS)
        )

    def replace(self, place: int, grammar: Grammar) -> None:
        first = self._about[:place, 0].sum()
        self._bytes[ROW_BYTES * first : ROW_BYTES * (first + self._about[place, 0])] = _bytes_of(grammar)
        self._about[place] = _columns(grammar)

    def added_to(self, packed: Packed[np.ndarray]) -> Packed[np.ndarray]:
        rows = np.frombuffer(self._bytes.copy(), np.int16).reshape(-1, len(RULE_COLUMNS))
        states, rules = packed.states, Rows(rows, offsets_of(self._about[:, 0]), RULE_COLUMNS)
        by_state = self._about if len(self._about) == len(states) else self._about[states.group]
        return Packed(
            packed.sequences | {"rules": rules},
            Rows(
                np.concatenate([states.values, by_state], 1), states.offsets, states.columns + GRAMMAR_COLUMNS
            ),
            packed.candidates,
        )


def _bytes_of(grammar: Grammar) -> bytes:
    return grammar.rows.astype(np.int16).tobytes()


def _columns(grammar: Grammar) -> tuple[int, int, int]:
    return len(grammar.rows), len(grammar.categories), grammar.start


class LiveGrammars:
    """Each slot's grammar. Few change between steps, and one long copy is much quicker than many short."""

    def __init__(self) -> None:
        self._by_slot: dict[int, Grammar] = {}
        self._changed: set[int] = set()
        self._slots: list[int] = []  # Those in the table.
        self._places: dict[int, list[int]] = {}  # In the table, by slot.
        self._table = GrammarTable([])

    def place(self, slot: int, grammar: Grammar) -> None:
        self._by_slot[slot] = grammar
        self._changed.add(slot)

    def table(self, slots: list[int]) -> GrammarTable:
        if slots != self._slots or len(self._changed) > FEW_CHANGES:
            self._slots, self._table = slots, GrammarTable([self._by_slot[slot] for slot in slots])
            self._places = {}
            for place, slot in enumerate(slots):
                self._places.setdefault(slot, []).append(place)
        else:
            for slot in self._changed:
                for place in self._places.get(slot, ()):
                    self._table.replace(place, self._by_slot[slot])
        self._changed.clear()
        return self._table


@jit
def pad_grammars(pool: Record, first_slot: int, about: np.ndarray, rules: np.ndarray) -> None:
    """Into zeroed arrays that begin with an axis of slots."""
    for index in range(len(about)):
        tables = pool.episodes[first_slot + index].chart.tables
        about[index, 0], about[index, 1], about[index, 2] = (
            len(tables.rows),
            tables.category_count,
            tables.start,
        )
        narrow(tables.rows, len(tables.rows), rules[index])

"""Adds each episode's grammar to its observations, for tasks in which every episode has its own."""

import numpy as np

from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.envs.chart.grammar.grammar import RULE_COLUMNS, Grammar
from rllib_parse.envs.chart.kernels.packing import cast_rows
from rllib_parse.utils.compiled import Record, jit

# A grammar's *header*, which is added to the columns of each state. "rules" is the length of `Grammar.rows`.
GRAMMAR_COLUMNS = ("rules", "categories", "start_symbol")
ROW_COUNT, CATEGORY_COUNT, START_SYMBOL = range(3)
ROW_BYTES = np.dtype(np.int16).itemsize * len(RULE_COLUMNS)
MAX_SPLICES = 8  # If more grammars than this have changed, a table is rebuilt instead of being edited.


class GrammarTable:
    """The concatenated rows of several episodes' grammars.

    They are stored as int16, because they make up most of an observation's bytes.
    """

    def __init__(self, grammars: list[Grammar]) -> None:
        # Unlike an array, a bytearray can be spliced in place.
        self._bytes = bytearray().join(map(_row_bytes, grammars))
        headers = [_header(grammar) for grammar in grammars]
        self._headers = np.array(headers, np.int32).reshape(-1, len(GRAMMAR_COLUMNS))

    def replace(self, index: int, grammar: Grammar) -> None:
        """Replaces the grammar of the episode at `index`."""
        first_row = self._headers[:index, ROW_COUNT].sum()
        stop_row = first_row + self._headers[index, ROW_COUNT]
        self._bytes[ROW_BYTES * first_row : ROW_BYTES * stop_row] = _row_bytes(grammar)
        self._headers[index] = _header(grammar)

    def added_to(self, packed: Packed[np.ndarray]) -> Packed[np.ndarray]:
        """Returns the episodes' observations, with a sequence "rules" and the states' `GRAMMAR_COLUMNS`."""
        rows = np.frombuffer(self._bytes.copy(), np.int16).reshape(-1, len(RULE_COLUMNS))
        rules = Rows(rows, offsets_of(self._headers[:, ROW_COUNT]), RULE_COLUMNS)
        states = packed.states
        has_one_state_each = len(self._headers) == len(states)
        headers = self._headers if has_one_state_each else self._headers[states.group]
        state_values = np.concatenate([states.values, headers], 1)
        return Packed(
            packed.sequences | {"rules": rules},
            Rows(state_values, states.offsets, states.columns + GRAMMAR_COLUMNS),
            packed.candidates,
        )


def _row_bytes(grammar: Grammar) -> bytes:
    return grammar.rows.astype(np.int16).tobytes()


def _header(grammar: Grammar) -> tuple[int, int, int]:
    return len(grammar.rows), len(grammar.categories), grammar.start


class SlotGrammars:
    """Tracks the grammar in each slot, and keeps a `GrammarTable` of them up to date.

    Few grammars change between steps, and copying one long table is much faster than joining many short ones.
    """

    def __init__(self) -> None:
        self._grammars: dict[int, Grammar] = {}  # By slot.
        self._changed_slots: set[int] = set()
        self._table = GrammarTable([])
        self._table_slots: list[int] = []
        self._table_indices: dict[int, list[int]] = {}  # By slot, which may be in the table more than once.

    def place(self, slot: int, grammar: Grammar) -> None:
        """Records that a slot has started an episode under `grammar`."""
        self._grammars[slot] = grammar
        self._changed_slots.add(slot)

    def table(self, slots: list[int]) -> GrammarTable:
        """Returns the table of these slots' grammars. The next call may change it."""
        if slots != self._table_slots or len(self._changed_slots) > MAX_SPLICES:
            self._table = GrammarTable([self._grammars[slot] for slot in slots])
            self._table_slots = slots
            self._table_indices = {}
            for index, slot in enumerate(slots):
                self._table_indices.setdefault(slot, []).append(index)
        else:
            for slot in self._changed_slots:
                for index in self._table_indices.get(slot, ()):
                    self._table.replace(index, self._grammars[slot])
        self._changed_slots.clear()
        return self._table


@jit
def pad_grammars(pool: Record, first_slot: int, headers: np.ndarray, rules: np.ndarray) -> None:
    """Writes consecutive slots' grammars into zeroed `headers` [slots, 3] and `rules` [slots, rows, 3]."""
    for index in range(len(headers)):
        tables = pool.episodes[first_slot + index].chart.tables
        headers[index, ROW_COUNT] = len(tables.rows)
        headers[index, CATEGORY_COUNT] = tables.category_count
        headers[index, START_SYMBOL] = tables.start
        cast_rows(tables.rows, len(tables.rows), rules[index])

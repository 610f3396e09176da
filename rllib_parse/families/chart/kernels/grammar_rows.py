"""Writes each episode's grammar into its observation, for the tasks whose episodes have their own."""

import numpy as np

from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.families.chart.grammar.grammar import RULE_COLUMNS, Grammar
from rllib_parse.families.chart.kernels.padding import narrow
from rllib_parse.utils.compiled import Record, compiled, copy_rows

GRAMMAR_COLUMNS = ("rules", "categories", "start_symbol")  # Of the states. The first counts rows.


def with_live_grammars(packed: Packed[np.ndarray], pool: Record, slots: np.ndarray) -> Packed[np.ndarray]:
    return _with_grammars(packed, *_live_grammars(pool, slots))


def with_grammars(packed: Packed[np.ndarray], grammars: list[Grammar]) -> Packed[np.ndarray]:
    about = np.array([(len(one.rows), len(one.categories), one.start) for one in grammars], np.int32)
    return _with_grammars(
        packed, np.concatenate([one.rows for one in grammars]), about[packed.states.group], about[:, 0]
    )


def _with_grammars(
    packed: Packed[np.ndarray], rows: np.ndarray, by_state: np.ndarray, sizes: np.ndarray
) -> Packed[np.ndarray]:
    states = packed.states
    return Packed(
        packed.sequences | {"rules": Rows(rows, offsets_of(sizes), RULE_COLUMNS)},
        Rows(np.concatenate([states.values, by_state], 1), states.offsets, states.columns + GRAMMAR_COLUMNS),
        packed.candidates,
    )


@compiled
def _live_grammars(pool: Record, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    about, episodes = np.empty((len(slots), len(GRAMMAR_COLUMNS)), np.int32), pool.episodes
    for index in range(len(slots)):
        _count(episodes[slots[index]].chart.tables, about[index])
    rows, at = np.empty((about[:, 0].sum(), len(RULE_COLUMNS)), np.int32), 0
    for slot in slots:
        own = episodes[slot].chart.tables.rows
        copy_rows(own, 0, len(own), rows, at)
        at += len(own)
    return rows, about, about[:, 0]


@compiled
def pad_grammars(pool: Record, first_slot: int, about: np.ndarray, rules: np.ndarray) -> None:
    """Into zeroed arrays that begin with an axis of slots."""
    for index in range(len(about)):
        tables = pool.episodes[first_slot + index].chart.tables
        _count(tables, about[index])
        narrow(tables.rows, len(tables.rows), rules[index])


@compiled
def _count(tables: Record, about: np.ndarray) -> None:
    about[0], about[1], about[2] = len(tables.rows), tables.category_count, tables.start

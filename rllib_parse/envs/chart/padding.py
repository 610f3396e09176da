"""Conversion between a chart's packed observations and the padded ones that Gymnasium's spaces need.

Action 0 is always scan, so a candidate's action is its choice, plus one while scan is not licensed.
"""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from rllib_parse.core.blanks import Blanks
from rllib_parse.core.packed import Packed
from rllib_parse.core.padding import BasePadding, Observation, Shapes, pack_padded
from rllib_parse.core.rendering import Step
from rllib_parse.core.unpacking import Boxes, Padded, unpack
from rllib_parse.envs.chart.grammar.grammar import RULE_COLUMNS, Grammar
from rllib_parse.envs.chart.kernels import packing, stepping
from rllib_parse.envs.chart.kernels.chart import write_scan
from rllib_parse.envs.chart.kernels.edges import CANDIDATE_COLUMNS, EDGE_COLUMNS, SCAN
from rllib_parse.envs.chart.kernels.grammar_rows import GRAMMAR_COLUMNS, GrammarTable, pad_grammars
from rllib_parse.envs.chart.kernels.packing import STATE_COLUMNS
from rllib_parse.envs.chart.levels.rules import most_rows
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.rendering import episode_steps

CAPACITY_WITHOUT_SENTENCES = 2048
CAPACITY_WITHOUT_FORESTS = 16384
STATE_KEYS = "word_count", "edge_count", "end_seen"  # The observation's key for each of the `STATE_COLUMNS`.

# Picks an observation's arrays in the order in which the padding kernels take them.
_kernel_arrays = itemgetter(
    "action_mask", "candidates", "edge_count", "edges", "end_seen", "word_count", "words"
)


class ChartPadding(BasePadding[PackedChartEnv]):
    """Pads charts in compiled code, straight from the pool. The keywords are those of `PackedChartEnv`.

    Arrays are int16 where that is enough. With generated grammars, an observation also has its `grammar` and
    its `rules`.
    """

    binary_keys = ("action_mask", "end_seen")

    def __init__(self, **keywords: Any) -> None:
        env = PackedChartEnv(**keywords)
        capacity = env.options.capacity
        if not capacity:
            capacity = _default_capacity(env)
            env = env.variant(capacity=capacity)
        shapes: Shapes = {
            "action_mask": (capacity,),
            "candidates": (capacity, len(CANDIDATE_COLUMNS)),
            "edge_count": (1,),
            "edges": (capacity, len(EDGE_COLUMNS)),
            "end_seen": (1,),
            "word_count": (1,),
            "words": (capacity,),
        }
        if env.is_generated:
            rule_rows = most_rows(env.task.options["tier"])
            shapes |= {"grammar": (len(GRAMMAR_COLUMNS),), "rules": (rule_rows, len(RULE_COLUMNS))}
            largest = max(capacity, rule_rows)
        else:
            largest = max(capacity, env.grammar.symbol_count, len(env.grammar.rules), env.grammar.max_rhs)
        super().__init__(env, capacity, shapes, (-1, largest), np.int16 if largest < 2**15 else np.int32)
        self._blanks = {name: Blanks(shape, dtype) for name, shape, dtype in self._layout}

    def first_actions(self, slots: np.ndarray) -> np.ndarray:
        return stepping.first_actions(self.env.pool, slots)

    def steps(self, slot: int) -> list[Step]:
        return episode_steps(self.env, slot)

    def fill(self, observation: Observation, slot: int, has_ended: bool) -> int:
        if self.env.is_generated:
            pad_grammars(self.env.pool, slot, observation["grammar"][None], observation["rules"][None])
        return packing.pad_one(self.env.pool, slot, has_ended, *_kernel_arrays(observation))

    def observe_all(self, has_ended: np.ndarray) -> Observation:
        padded = {name: blanks.take(len(has_ended)) for name, blanks in self._blanks.items()}
        packing.pad_all(self.env.pool, has_ended, *_kernel_arrays(padded))
        if self.env.is_generated:
            pad_grammars(self.env.pool, 0, padded["grammar"], padded["rules"])
        return padded


def _default_capacity(env: PackedChartEnv) -> int:
    """Returns a capacity that no sentence of the task, in any split, can outgrow, or else a large one.

    A sentence's forest bounds its chart. Forests are not built without an oracle, for a gold target, whose
    grammars are too ambiguous, or for generated sentences, which are too many.
    """
    if env.options.target == "gold" or not env.options.oracle or env.is_generated:
        return CAPACITY_WITHOUT_FORESTS
    if not env.task.examples:
        return CAPACITY_WITHOUT_SENTENCES
    max_edges = max(env.prepared(example).forest.edge_count for example in range(len(env.task.examples)))
    return (max_edges // 64 + 2) * 64  # A multiple of 64, with more than 64 rows to spare.


def pack(padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
    """Packs a batch of padded observations, and also returns its action mask. See `Family.pack`."""
    state_keys = list(STATE_KEYS)
    state_columns = list(STATE_COLUMNS)
    sequences = {"words": ("symbol",), "edges": EDGE_COLUMNS}
    if "rules" in padded:
        padded = _with_stand_in_grammar(padded)
        state_keys.append("grammar")
        state_columns += GRAMMAR_COLUMNS
        sequences["rules"] = RULE_COLUMNS
    state = np.concatenate([padded[key] for key in state_keys], axis=1)
    packed, mask = pack_padded({**padded, "state": state}, tuple(state_columns), sequences, CANDIDATE_COLUMNS)
    # An observation with an empty mask has been given a row of zeros as its candidate. Make that a scan.
    has_no_action = ~padded["action_mask"].any(1)
    for row in packed.candidates.offsets[:-1][has_no_action]:
        write_scan(packed.candidates.values[row], 0)
    return packed, mask


def _with_stand_in_grammar(padded: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    """Gives a grammar of one rule and one word to the all-zero observations that RLlib probes models with."""
    is_blank = ~padded["grammar"].any(1)
    if not is_blank.any():
        return padded
    grammar, rules = padded["grammar"].copy(), padded["rules"].copy()
    grammar[is_blank] = 1, 1, 0
    rules[is_blank, 0] = 0, 0, 1
    return {**padded, "grammar": grammar, "rules": rules}


def unpack_chart(packed: Packed[np.ndarray], boxes: Boxes, trim: bool, grammar: Grammar) -> Padded:
    """Pads a packed batch: the inverse of `pack`. See `Family.unpack`.

    A model of generated grammars expects `rules`. If the batch has none, it is shown those of `grammar`.
    """
    state_parts: dict[str, tuple[str, ...]] = {
        key: (column,) for key, column in zip(STATE_KEYS, STATE_COLUMNS, strict=True)
    }
    if "rules" in boxes:
        state_parts["grammar"] = GRAMMAR_COLUMNS
        if "rules" not in packed.sequences:
            packed = GrammarTable([grammar] * len(packed.states.sizes)).added_to(packed)
    first_kinds = packed.candidates["kind"][packed.candidates.offsets[:-1]]
    return unpack(packed, boxes, trim, state_parts, first_actions=first_kinds != SCAN)

"""Between a chart's packed observations and the padded ones that Gymnasium's spaces need.

Action 0 is always scan, so a candidate's action is its choice, plus one while scan is not licensed.
"""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_parse.core.blanks import Blanks
from rllib_parse.core.packed import Packed
from rllib_parse.core.padding import BasePadding, Observation, pack_padded
from rllib_parse.core.rendering import Step
from rllib_parse.core.unpacking import Boxes, Padded, unpack
from rllib_parse.envs.chart.grammar.grammar import RULE_COLUMNS, Grammar
from rllib_parse.envs.chart.kernels import padding, stepping
from rllib_parse.envs.chart.kernels.chart import write_scan
from rllib_parse.envs.chart.kernels.edges import CANDIDATE_COLUMNS, EDGE_COLUMNS, SCAN
from rllib_parse.envs.chart.kernels.grammar_rows import GRAMMAR_COLUMNS, GrammarTable, pad_grammars
from rllib_parse.envs.chart.kernels.packing import STATE_COLUMNS
from rllib_parse.envs.chart.levels.rules import most_rows
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.rendering import episode_steps

CAPACITY_WITHOUT_SENTENCES = 2048
CAPACITY_WITHOUT_FORESTS = 16384
STATE_KEYS = "word_count", "edge_count", "end_seen"  # Where an observation has the `STATE_COLUMNS`.
_of_the_chart = itemgetter(
    "action_mask", "candidates", "edge_count", "edges", "end_seen", "word_count", "words"
)


def sized_env(**keywords: Any) -> PackedChartEnv:
    """A packed environment with a capacity that no sentence of the task, in any split, can outgrow."""
    env = PackedChartEnv(**keywords)
    if env.options.capacity:
        return env
    # A gold target's grammars are too wide for a forest to measure the chart, and generated ones too many.
    if env.options.target == "gold" or not env.options.oracle or env.is_generated:
        return env.variant(capacity=CAPACITY_WITHOUT_FORESTS)
    sizes = [env.prepared(example).forest.edge_count for example in range(len(env.task.examples))]
    capacity = (max(sizes) // 64 + 2) * 64 if sizes else CAPACITY_WITHOUT_SENTENCES
    return env.variant(capacity=capacity)


class Padding(BasePadding):
    env: PackedChartEnv

    def __init__(self, env: PackedChartEnv) -> None:
        assert env.options.capacity
        self.capacity = env.options.capacity
        rule_rows = most_rows(env.task.options["tier"]) if env.is_generated else 0
        sizes = (
            [rule_rows]
            if rule_rows
            else [env.grammar.symbol_count, len(env.grammar.rules), env.grammar.max_rhs]
        )
        largest = max(self.capacity, *sizes)
        whole = np.int16 if largest < 2**15 else np.int32

        def box(*shape: int) -> spaces.Box:
            return spaces.Box(-1, largest, shape, whole)

        boxes: dict[str, spaces.Space] = {
            "action_mask": spaces.Box(0, 1, (self.capacity,), np.int8),
            "candidates": box(self.capacity, len(CANDIDATE_COLUMNS)),
            "edge_count": box(1),
            "edges": box(self.capacity, len(EDGE_COLUMNS)),
            "end_seen": spaces.Box(0, 1, (1,), np.int8),
            "word_count": box(1),
            "words": box(self.capacity),
        }
        if env.is_generated:
            boxes |= {"grammar": box(len(GRAMMAR_COLUMNS)), "rules": box(rule_rows, len(RULE_COLUMNS))}
        super().__init__(env, boxes)
        self._blanks = {name: Blanks(shape, dtype) for name, shape, dtype in self._layout}

    @classmethod
    def make(cls, **keywords: object) -> "Padding":
        return cls(sized_env(**keywords))

    def first_actions(self, slots: np.ndarray) -> np.ndarray:
        return stepping.first_actions(self.env.pool, slots)

    def steps(self, slot: int) -> list[Step]:
        return episode_steps(self.env, slot)

    def fill(self, observation: Observation, slot: int, is_last: bool) -> int:
        if self.env.is_generated:
            pad_grammars(self.env.pool, slot, observation["grammar"][None], observation["rules"][None])
        return padding.pad_one(self.env.pool, slot, is_last, *_of_the_chart(observation))

    def observe_all(self, is_last: np.ndarray) -> Observation:
        padded = {name: blanks.take(len(is_last)) for name, blanks in self._blanks.items()}
        padding.pad_all(self.env.pool, is_last, *_of_the_chart(padded))
        if self.env.is_generated:
            pad_grammars(self.env.pool, 0, padded["grammar"], padded["rules"])
        return padded


def pack(padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
    parts, columns = [*STATE_KEYS], [*STATE_COLUMNS]
    sequences = {"words": ("symbol",), "edges": EDGE_COLUMNS}
    if "rules" in padded:
        padded = _with_stand_in_grammar(padded)
        parts, columns, sequences["rules"] = [*parts, "grammar"], [*columns, *GRAMMAR_COLUMNS], RULE_COLUMNS
    state = np.concatenate([padded[name] for name in parts], axis=1)
    packed, mask = pack_padded({**padded, "state": state}, tuple(columns), sequences, CANDIDATE_COLUMNS)
    for row in packed.candidates.offsets[:-1][~padded["action_mask"].any(1)]:
        write_scan(packed.candidates.values[row], 0)  # A row of zeros is no action.
    return packed, mask


def _with_stand_in_grammar(padded: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    """RLlib probes models with observations of zeros. Those get a grammar of one rule and one word."""
    if not (is_blank := ~padded["grammar"].any(1)).any():
        return padded
    grammar, rules = padded["grammar"].copy(), padded["rules"].copy()
    grammar[is_blank], rules[is_blank, 0] = (1, 1, 0), (0, 0, 1)
    return {**padded, "grammar": grammar, "rules": rules}


def unpack_chart(packed: Packed[np.ndarray], boxes: Boxes, trim: bool, grammar: Grammar) -> Padded:
    """Is the inverse of `pack`. A model of generated grammars that plays `grammar` is shown its rules."""
    parts: dict[str, tuple[str, ...]] = {
        key: (column,) for key, column in zip(STATE_KEYS, STATE_COLUMNS, strict=True)
    }
    if "rules" in boxes:
        parts["grammar"] = GRAMMAR_COLUMNS
        if "rules" not in packed.sequences:
            packed = GrammarTable([grammar] * len(packed.states.sizes)).added_to(packed)
    first_kinds = packed.candidates["kind"][packed.candidates.offsets[:-1]]
    return unpack(packed, boxes, trim, parts, first_actions=first_kinds != SCAN)

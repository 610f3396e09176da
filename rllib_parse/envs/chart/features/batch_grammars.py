"""The grammars of a batch of observations, for models that have no grammar built in."""

from typing import NamedTuple

import numpy as np

from rllib_parse.core.packed import Packed
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.grammar_rows import GRAMMAR_COLUMNS


class Grammars(NamedTuple):
    """The grammars of a batch."""

    rows: np.ndarray  # The `Grammar.rows` of all of them, end to end.
    offsets: np.ndarray  # [grammars + 1], into `rows`.
    headers: np.ndarray  # [grammars, 2]: the number of categories, and the start symbol.
    of_state: np.ndarray  # [states]: each state's grammar.


def grammars_of(observations: Packed[np.ndarray], grammar: Grammar | None) -> Grammars:
    """Returns `grammar` for all the states, or if it is None, the grammars in the observations."""
    states = observations.states
    if grammar:
        headers = np.array([[len(grammar.categories), grammar.start]], np.int32)
        return Grammars(
            grammar.rows, np.array([0, len(grammar.rows)]), headers, np.zeros(len(states), np.int64)
        )
    rules = observations.sequences["rules"]
    headers = np.stack([states[name][states.offsets[:-1]] for name in GRAMMAR_COLUMNS[1:]], 1)
    return Grammars(rules.values, rules.offsets, headers, states.group)

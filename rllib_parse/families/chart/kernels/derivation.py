"""One shortest derivation, as a forest of its own. The oracle's time for a step follows its forest's size."""

import copy

import numba
import numpy as np
from numba.experimental import structref

from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.kernels.chart import new_chart
from rllib_parse.families.chart.kernels.forest import CHILD, EXTENDS, FOREST, PARENT, Forest, mark_below
from rllib_parse.families.chart.kernels.oracle import _costs
from rllib_parse.utils.compiled import NONE, Record, compiled

LARGE = 5_000  # Links. Below this, the oracle is quick enough with all the derivations to choose from.


def thinned(forest: Forest, grammar: Grammar, sentence: np.ndarray) -> Forest:
    """For an episode that is played from its start by the oracle alone."""
    thin = copy.copy(forest)
    thin.compiled = _thinned(forest.compiled, grammar.tables, sentence)
    return thin


@compiled
def _thinned(forest: Record, tables: Record, sentence: np.ndarray) -> Record:
    links, steps = forest.links, forest.steps
    if len(links) < LARGE or forest.root == NONE:
        return forest
    costs = _costs(forest, new_chart(tables, sentence, numba.boolean(False), numba.int64(0)))
    has_way, is_way = np.zeros(len(steps), np.bool_), np.zeros(len(links), np.bool_)
    for link in range(len(links)):
        parent = links[link, PARENT]
        is_shortest = costs[parent] == steps[parent] + costs[links[link, EXTENDS]] + costs[links[link, CHILD]]
        if is_shortest and not has_way[parent]:
            has_way[parent] = is_way[link] = True
    ways, needed = links[is_way], np.zeros(len(steps), np.bool_)
    needed[forest.root] = True
    mark_below(ways, needed)
    thin = structref.new(FOREST)
    thin.steps, thin.node_of, thin.root, thin.word_count = (
        steps,
        forest.node_of,
        forest.root,
        forest.word_count,
    )
    thin.links = ways[needed[ways[:, PARENT]]]
    return thin

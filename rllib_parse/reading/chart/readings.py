"""Reads sentences into a chart at their own pace, and measures the work at each token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rllib_parse.core.packed import Packed
from rllib_parse.core.protocol import Status
from rllib_parse.data.stimuli import Stimulus
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import REST
from rllib_parse.envs.chart.grammar.grammar import ADDED_ROOT, Grammar
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.anchoring import wanted_categories
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.reading.protocol import MEASURES

BATCH = 128


class Choices(NamedTuple):
    observations: Packed[np.ndarray]
    chances: np.ndarray  # [candidates]: the probability of each.
    values: np.ndarray | None  # [states]


Chooser = Callable[[np.ndarray], Choices]  # From slots. It is made for one batch of episodes.


@dataclass
class Reading:
    """One sentence as it was read. The lists are by decision."""

    words_read: list[int] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    edges: np.ndarray = field(default_factory=lambda: np.empty(0))
    given_up: list[int] = field(default_factory=list)
    tree: Tree | None = None

    def work(self) -> list[np.ndarray]:
        """By token, the edges added at it."""
        return [rows[1:] for rows in np.split(self.edges, np.flatnonzero(self.edges[:, RULE] < 0)[1:])]

    def charts(self) -> list[np.ndarray]:
        """By token, the chart as it stood when the reader left it."""
        return [self.edges[:stop] for stop in [*np.flatnonzero(self.edges[:, RULE] < 0)[1:], len(self.edges)]]


def read_batch(
    env: PackedChartEnv, chooser: Chooser, sentences: Sequence[Sequence[str]], seed: Sequence[int] | None
) -> list[Reading]:
    stream = np.random.default_rng(seed)
    for slot, sentence in enumerate(sentences):
        env.reset_to_sentence(slot, sentence)
    readings, slots = [Reading() for _ in sentences], np.arange(len(sentences))
    while len(slots):
        observations, chances, values = chooser(slots)
        draw, choices = stream.random(), []
        for state, own in enumerate(np.split(chances, observations.candidates.offsets[1:-1])):
            reading, possible = readings[slots[state]], own[own > 0]
            reading.words_read.append(int(observations.states["words"][state]))
            reading.entropies.append(float(-possible @ np.log(possible)))
            reading.values.append(np.nan if values is None else float(values[state]))
            choices.append(own.argmax() if seed is None else own.cumsum()[:-1].searchsorted(draw, "right"))
        slots = slots[env.step(slots, np.array(choices))[1] == Status.RUNNING]
    for slot, reading in enumerate(readings):
        reading.edges = stepping.view(env.pool, slot)[1].copy()
        reading.given_up, reading.tree = env.words_given_up(slot), env.tree(slot)
    return readings


def current_analysis(grammar: Grammar, edges: np.ndarray) -> list[int]:
    """The incomplete edges that connect the last word read to the sentence's start, from the last back.

    At each link it takes the latest anchored edge that wants what follows.
    """
    end = int(edges[:, END].max(initial=0))
    wanted, corners = wanted_categories(grammar.tables, edges, end), grammar.corners
    chain: list[int] = []
    while end:
        for edge in reversed(np.flatnonzero((edges[:, END] == end) & (edges[:, RULE] >= 0)).tolist()):
            to_come = grammar.rules[edges[edge, RULE]].rhs[edges[edge, DOT] :]
            if not (to_come and wanted[edges[edge, START], edges[edge, SYMBOL]]):
                continue
            if not chain or (to_come[0] < len(corners) and corners[to_come[0], edges[chain[-1], SYMBOL]]):
                chain.append(edge)
                end = edges[edge, START]
                break
        else:
            break
    return chain


def chart_measures(
    grammar: Grammar, word_count: int, sentences: list[tuple[Stimulus, Reading]]
) -> dict[str, np.ndarray]:
    found = np.zeros((word_count, len(MEASURES) + 1))
    steps, predicts, completes, reopens, entropy, value_change, open_constituents, gave_up = found.T
    for stimulus, reading in sentences:
        owners, words_read = np.array(stimulus.owners), np.array(reading.words_read)
        for owner, work, chart in zip(stimulus.owners, reading.work(), reading.charts(), strict=True):
            predicts[owner] += (work[:, DOT] == 1).sum()
            completes[owner] += (work[:, DOT] > 1).sum()
            reopens[owner] += (work[:, END] <= stimulus.owners.index(owner)).sum()
            labels = [grammar.categories[chart[edge, SYMBOL]] for edge in current_analysis(grammar, chart)]
            open_constituents[owner] = sum(
                not (label == ADDED_ROOT or label.endswith(REST)) for label in labels
            )
        open_constituents[owners[-1]] *= reading.tree is None
        at = owners[words_read[1:] - 1]  # By decision but the first, which can only scan: its word.
        decisions = np.bincount(at, minlength=word_count).clip(min=1)
        entropy += np.bincount(at, reading.entropies[1:], word_count) / decisions
        value_change += np.bincount(at, np.diff(reading.values) * (np.diff(words_read) > 0), word_count)
        gave_up[owners[reading.given_up]] = 1
    steps += predicts + completes
    return dict(zip((*MEASURES, "gave_up"), found.T, strict=True))

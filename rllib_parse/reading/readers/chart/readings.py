"""Plays self-paced episodes of the chart environment, and measures the work done at each token."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from rllib_parse.core.packed import Packed
from rllib_parse.core.protocol import Status
from rllib_parse.data.stimuli import Stimulus
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import REST_SUFFIX
from rllib_parse.envs.chart.grammar.grammar import ADDED_ROOT, Grammar
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.anchoring import wanted_categories
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.sentence import ChartSentence
from rllib_parse.evaluation.intervals import ratio_resamples
from rllib_parse.reading.readers.protocol import MEASURES, bounds
from rllib_parse.utils.types import Results


class PolicyOutput(NamedTuple):
    """A policy's action probabilities for a batch of states, and its values if it has a critic."""

    observations: Packed[np.ndarray]
    probabilities: np.ndarray  # [candidates]
    values: np.ndarray | None  # [states]


# Evaluates a policy in the environment's given slots. It keeps state, so it serves one batch of episodes.
PolicyFn: TypeAlias = Callable[[np.ndarray], PolicyOutput]


@dataclass
class Reading:
    """The record of one sentence's episode. The first three lists have an entry for each decision."""

    words_read: list[int] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    edges: np.ndarray = field(default_factory=lambda: np.empty(0))  # The final chart, in the order built.
    given_up: list[int] = field(default_factory=list)
    tree: Tree | None = None
    seed: Sequence[int] | None = None  # That of its samples. None if it is greedy.

    def before_token(self, token: int) -> "Reading":
        """Returns the part of the reading that came before a token was scanned. It has no tree."""
        decisions = bisect_right(self.words_read, token)
        return Reading(
            words_read=self.words_read[:decisions],
            entropies=self.entropies[:decisions],
            values=self.values[:decisions],
            edges=self.edges[: self._scans()[token]],
            given_up=[position for position in self.given_up if position < token],
            seed=self.seed,
        )

    def edges_by_token(self) -> list[np.ndarray]:
        """Returns the edges that were added after each token was scanned, and before the next was."""
        return [edges[1:] for edges in np.split(self.edges, self._scans()[1:])]

    def charts_by_token(self) -> list[np.ndarray]:
        """Returns the chart as it stood when the reader left each token."""
        return [self.edges[:stop] for stop in [*self._scans()[1:], len(self.edges)]]

    def _scans(self) -> np.ndarray:
        """Returns the indices of the tokens' edges, which have no rule."""
        return np.flatnonzero(self.edges[:, RULE] < 0)


def read_batch(
    env: PackedChartEnv, policy: PolicyFn, sentences: Sequence[Sequence[str]], seed: Sequence[int] | None
) -> list[Reading]:
    """Reads the sentences side by side: greedily, or with a seed by sampling.

    All sentences share each step's random number, so no reading depends on the rest of the batch.
    """
    rng = np.random.default_rng(seed)
    for slot, sentence in enumerate(sentences):
        env.reset_to_sentence(slot, sentence)
    readings = [Reading(seed=seed) for _ in sentences]
    slots = np.arange(len(sentences))
    while len(slots):
        observations, all_probabilities, values = policy(slots)
        draw = rng.random()
        actions = []
        for state, probabilities in enumerate(
            np.split(all_probabilities, observations.candidates.offsets[1:-1])
        ):
            reading = readings[slots[state]]
            nonzero = probabilities[probabilities > 0]
            reading.words_read.append(int(observations.states["words"][state]))
            reading.entropies.append(float(-nonzero @ np.log(nonzero)))
            reading.values.append(np.nan if values is None else float(values[state]))
            if seed is None:
                actions.append(probabilities.argmax())
            else:
                actions.append(probabilities.cumsum()[:-1].searchsorted(draw, "right"))
        statuses = env.step(slots, np.array(actions))[1]
        slots = slots[statuses == Status.RUNNING]
    for slot, reading in enumerate(readings):
        reading.edges = stepping.view(env.pool, slot)[1].copy()
        reading.given_up = env.words_given_up(slot)
        reading.tree = env.tree(slot)
    return readings


def current_analysis(grammar: Grammar, edges: np.ndarray) -> list[int]:
    """Returns the incomplete edges that connect the last word read to the sentence's start, last first.

    At each link it takes the latest anchored edge whose next symbol can begin with the edge that follows it.
    An edge is anchored if its category is predicted, top-down, at its start.
    """
    end = int(edges[:, END].max(initial=0))
    is_predicted = wanted_categories(grammar.tables, edges, end)
    corners = grammar.corners
    chain: list[int] = []
    while end:
        for edge in reversed(np.flatnonzero((edges[:, END] == end) & (edges[:, RULE] >= 0)).tolist()):
            remaining = grammar.rules[edges[edge, RULE]].rhs[edges[edge, DOT] :]
            if not (remaining and is_predicted[edges[edge, START], edges[edge, SYMBOL]]):
                continue
            if not chain or (remaining[0] < len(corners) and corners[remaining[0], edges[chain[-1], SYMBOL]]):
                chain.append(edge)
                end = edges[edge, START]
                break
        else:
            break
    return chain


def chart_measures(
    grammar: Grammar, word_count: int, sentences: list[tuple[Stimulus, Reading]]
) -> dict[str, np.ndarray]:
    """Returns `MEASURES` and `gave_up` for each word of one item."""
    measures = {name: np.zeros(word_count) for name in (*MEASURES, "gave_up")}
    for stimulus, reading in sentences:
        by_token = zip(stimulus.owners, reading.edges_by_token(), reading.charts_by_token(), strict=True)
        for word, new_edges, chart in by_token:
            first_token = stimulus.owners.index(word)
            measures["predicts"][word] += (new_edges[:, DOT] == 1).sum()
            measures["completes"][word] += (new_edges[:, DOT] > 1).sum()
            measures["reopens"][word] += (new_edges[:, END] <= first_token).sum()
            measures["open_constituents"][word] = _count_open_constituents(grammar, chart)
        owners = np.array(stimulus.owners)
        if reading.tree is not None:
            measures["open_constituents"][owners[-1]] = 0
        measures["gave_up"][owners[reading.given_up]] = 1

        # The first decision can only scan, and belongs to no word.
        words_read = np.array(reading.words_read)
        decision_words = owners[words_read[1:] - 1]
        decision_counts = np.bincount(decision_words, minlength=word_count).clip(min=1)
        measures["entropy"] += (
            np.bincount(decision_words, reading.entropies[1:], word_count) / decision_counts
        )
        changes_at_scans = np.diff(reading.values) * (np.diff(words_read) > 0)
        measures["value_change"] += np.bincount(decision_words, changes_at_scans, word_count)
    measures["steps"] = measures["predicts"] + measures["completes"]
    return measures


def _count_open_constituents(grammar: Grammar, chart: np.ndarray) -> int:
    """Counts the current analysis's phrases, less an added root and the nodes that binarisation adds."""
    labels = [grammar.categories[chart[edge, SYMBOL]] for edge in current_analysis(grammar, chart)]
    return sum(label != ADDED_ROOT and not label.endswith(REST_SUFFIX) for label in labels)


def effort_after_mistakes(sentences: list[tuple[ChartSentence, Reading]]) -> list[Results]:
    """Compares the mean effort at a token after a right analysis with that after a wrong one.

    The analysis before a token is the edge that was left waiting for it, and it is wrong if it is not gold.
    Returns a row for the steps, and one for the extra steps beyond the gold edges that end at the token.
    Sentences that are underivable or that the reader gave up on are left out.
    """
    # [sentences, right or wrong, (tokens, steps, extra steps)]
    sums = np.zeros((len(sentences), 2, 3))
    for sentence_sums, (sentence, reading) in zip(sums, sentences, strict=True):
        if reading.given_up or not sentence.gold.is_derivable:
            continue
        gold_edges = {edge[: DOT + 1] for edge in sentence.gold.edges}
        later_tokens = zip(reading.charts_by_token(), reading.edges_by_token()[1:], strict=False)
        for end, (chart_before, new_edges) in enumerate(later_tokens, 2):
            waiting_edge = chart_before[current_analysis(sentence.grammar, chart_before)[0]]
            is_wrong = tuple(waiting_edge.tolist()) not in gold_edges
            gold_steps = sum(edge[END] == end for edge in gold_edges)
            sentence_sums[int(is_wrong)] += 1, len(new_edges), len(new_edges) - gold_steps

    right_sums, wrong_sums = sums[:, 0], sums[:, 1]
    rows = []
    for column, measure in enumerate(("steps", "extra steps"), 1):
        after_right = ratio_resamples(right_sums[:, column], right_sums[:, 0])
        after_wrong = ratio_resamples(wrong_sums[:, column], wrong_sums[:, 0])
        rows.append(
            {
                "measure": measure,
                "right_tokens": int(right_sums[:, 0].sum()),
                "wrong_tokens": int(wrong_sums[:, 0].sum()),
                "after_right": float(after_right[0]),
                "after_wrong": float(after_wrong[0]),
                "difference": float(after_wrong[0] - after_right[0]),
                **bounds(after_wrong - after_right),
            }
        )
    return rows

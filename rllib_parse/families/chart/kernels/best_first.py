"""Best-first chart parsing by a figure of merit, after Caraballo and Charniak (1998). Nothing is learned."""

import numba
import numpy as np

from rllib_parse.families.chart.kernels.chart import apply_choice, new_chart
from rllib_parse.families.chart.kernels.merits import priority
from rllib_parse.families.chart.kernels.prospects import candidate_merits, new_prospects
from rllib_parse.utils.compiled import Record, compiled, grown

MOST_WORDS, MOST_CATEGORIES = 100, 1000  # The tables of merit grow with the square of each.


@compiled
def best_first_choices(pool: Record, tables: Record, sentence: np.ndarray, odds: Record) -> np.ndarray:
    """All the choices of one episode. It scans whenever it may."""
    chart = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
    choices, steps = np.empty(64, np.int32), 0
    prospects = new_prospects(odds, sentence[:0], chart.end_seen)
    while chart.candidate_count and not (chart.is_parsed or chart.is_abandoned):
        choice, best, candidates = 0, 0.0, chart.candidates[: chart.candidate_count]
        if not chart.can_scan:
            if (prospects.word_count, prospects.end_seen) != (chart.words_read, chart.end_seen):
                prospects = new_prospects(odds, sentence[: chart.words_read], chart.end_seen)
            merits = candidate_merits(prospects, chart.edges[: chart.edge_count], candidates)
            for live in np.flatnonzero(merits):
                score = priority(odds, candidates[live], merits[live])
                if score > best:
                    choice, best = int(live), score
        choices = grown(choices, steps + 1) if steps == len(choices) else choices
        choices[steps], steps = choice, steps + 1
        apply_choice(chart, numba.int64(choice))
    return choices[:steps]

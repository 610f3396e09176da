"""Best-first chart parsing by a figure of merit, after Caraballo and Charniak (1998). Nothing is learned."""

import numba
import numpy as np

from rllib_parse.families.chart.kernels.chart import apply_choice, new_chart
from rllib_parse.families.chart.kernels.edges import END
from rllib_parse.families.chart.kernels.merits import chance
from rllib_parse.families.chart.kernels.odds import Odds
from rllib_parse.families.chart.kernels.prospects import candidate_merits, new_prospects
from rllib_parse.utils.compiled import Record, compiled, grown

MOST_WORDS, MOST_CATEGORIES = 100, 1000  # The tables of merit grow with the square of each.
DEPTH = 2.0  # In nats, for each word that an edge reaches further. It was chosen on validation levels.


@compiled
def best_first_choices(pool: Record, tables: Record, sentence: np.ndarray, odds: Odds) -> np.ndarray:
    """All the choices of one episode. It scans whenever it may."""
    chart = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
    choices, steps = np.empty(64, np.int32), 0
    prospects = new_prospects(tables, odds, sentence[:0], chart.end_seen)
    while chart.candidate_count and not (chart.is_parsed or chart.is_abandoned):
        choice, best, candidates = 0, -np.inf, chart.candidates[: chart.candidate_count]
        if not chart.can_scan:
            if (len(prospects.signatures) - 1, prospects.end_seen) != (chart.words_read, chart.end_seen):
                prospects = new_prospects(tables, odds, sentence[: chart.words_read], chart.end_seen)
            merits = candidate_merits(tables, odds, prospects, chart.edges[: chart.edge_count], candidates)
            for live in np.flatnonzero(merits):
                score = np.log(chance(odds, candidates[live], merits[live])) + DEPTH * candidates[live, END]
                if score > best:
                    choice, best = int(live), score
        choices = grown(choices, steps + 1) if steps == len(choices) else choices
        choices[steps], steps = choice, steps + 1
        apply_choice(chart, numba.int64(choice))
    return choices[:steps]

"""Whether a chart reader's effort marks its mistakes."""

from typing import Any

import numpy as np

from rllib_parse.envs.chart.kernels.edges import DOT, END
from rllib_parse.envs.chart.sentence import ChartSentence
from rllib_parse.evaluation.intervals import ratio_resamples
from rllib_parse.reading.chart.readings import Reading, current_analysis
from rllib_parse.reading.protocol import bounds


def effort_after_mistakes(sentences: list[tuple[ChartSentence, Reading]]) -> list[dict[str, Any]]:
    """A token's earlier analysis is the edge that was left waiting for it, and is wrong if it is not gold.

    Extra steps are those beyond the gold edges that end at the token. Sentences given up on are left out.
    """
    sums = np.zeros(
        (len(sentences), 2, 3)
    )  # By whether it was wrong: the tokens, the steps, the extra steps.
    for own, (prepared, reading) in zip(sums, sentences, strict=True):
        gold = {edge[: DOT + 1] for edge in prepared.gold.edges}
        if reading.given_up or not prepared.gold.is_derivable:
            continue
        for end, (before, work) in enumerate(zip(reading.charts(), reading.work()[1:], strict=False), 2):
            waiting = before[current_analysis(prepared.grammar, before)[0]]
            needed = sum(edge[END] == end for edge in gold)
            own[int(tuple(waiting.tolist()) not in gold)] += 1, len(work), len(work) - needed
    rows = []
    for place, measure in enumerate(("steps", "extra steps"), 1):
        right, wrong = (ratio_resamples(sums[:, was, place], sums[:, was, 0]) for was in range(2))
        counts = dict(zip(("right_tokens", "wrong_tokens"), map(int, sums[:, :, 0].sum(0)), strict=True))
        means = {
            "after_right": float(right[0]),
            "after_wrong": float(wrong[0]),
            "difference": float(wrong[0] - right[0]),
        }
        rows.append({"measure": measure, **counts, **means, **bounds(wrong - right)})
    return rows

"""How incrementally a chart was built."""

from rllib_parse.families.chart.kernels.edges import END, RULE
from rllib_parse.utils.compiled import NONE, Record, compiled


@compiled
def pace(chart: Record) -> tuple[float, float]:
    """Over the predict and complete steps: the mean number of words read beyond the edge, and the share that
    came after the last word. Both are NaN if there was no such step."""
    read = lag = late = 0
    for edge in range(chart.edge_count):
        if chart.edges[edge, RULE] == NONE:
            read += 1
        else:
            lag, late = lag + read - chart.edges[edge, END], late + (read == len(chart.sentence))
    return lag / (chart.edge_count - read), late / (chart.edge_count - read)

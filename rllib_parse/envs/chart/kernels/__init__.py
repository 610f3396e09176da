"""The chart environment's Numba code: the chart, the parse forest, the oracles, stepping and observations."""

"""Numba code: the chart, the forest, the oracle, stepping and the cues."""

"""Numba code: the arc-hybrid system, its oracle and stepping."""

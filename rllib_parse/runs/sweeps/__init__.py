"""Hyperparameter sweeps on Ray Tune: search spaces, trials, the stored record of a search, and its report."""

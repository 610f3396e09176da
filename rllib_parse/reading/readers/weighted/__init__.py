"""Surprisal and entropy under a probabilistic grammar."""

"""Evaluation of agents: playing a split, per-sentence records, confidence intervals and result files."""

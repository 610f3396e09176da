"""Readers that build a chart: a trained agent, or least effort under a grammar."""

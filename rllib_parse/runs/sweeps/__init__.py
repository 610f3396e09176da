"""Runs and searches as trials of Ray Tune."""

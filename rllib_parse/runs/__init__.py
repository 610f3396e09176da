"""Training runs: their options and folders, plans of many runs, sweeps, and their results."""

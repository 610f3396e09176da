"""Playing a policy over sentences: the baselines, regret and F1."""

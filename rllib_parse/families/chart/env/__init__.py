"""The chart's task and environments."""

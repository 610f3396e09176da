"""Torch code that any family can use: the model interface, the scorer, recurrence and saved policies."""

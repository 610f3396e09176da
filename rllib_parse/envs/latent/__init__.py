"""Latent trees: a shift-reduce parser whose only reward is how well a classifier then does."""

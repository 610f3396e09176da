"""Latent tree learning: a shift-reduce parser whose only reward comes from a downstream classifier."""

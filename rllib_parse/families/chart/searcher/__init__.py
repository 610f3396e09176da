"""A generative left-corner reader that searches on one agenda, and the environment that orders its search."""

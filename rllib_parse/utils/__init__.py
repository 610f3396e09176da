"""Plumbing that knows nothing of parsing: files, caches, YAML, Numba and progress bars."""

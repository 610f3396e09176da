"""Readers against treebanks and people."""

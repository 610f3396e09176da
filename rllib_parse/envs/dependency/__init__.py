"""Dependency parsing of CoNLL-U, with the arc-hybrid shift-reduce system."""

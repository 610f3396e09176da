"""Reads and generates labelled texts."""

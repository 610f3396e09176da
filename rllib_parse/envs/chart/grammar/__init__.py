"""Grammars, and their tables for compiled code."""

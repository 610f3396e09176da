"""Simultaneous translation: the source arrives a word at a time, and an agent decides when to emit output."""

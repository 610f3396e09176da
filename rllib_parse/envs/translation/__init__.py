"""Simultaneous translation: a source arrives a word at a time, and an agent decides when to speak."""

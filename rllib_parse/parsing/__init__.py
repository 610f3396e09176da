"""Grammars, charts, forests and the exact oracle. Nothing here knows about rewards."""

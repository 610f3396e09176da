"""Procedurally generated grammars. A *level* is a number that seeds one grammar and its sentences."""

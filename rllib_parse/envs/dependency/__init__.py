"""Transition-based dependency parsing of CoNLL-U treebanks, with the arc-hybrid system."""

"""Constituency treebanks: selecting, normalising and scoring trees."""

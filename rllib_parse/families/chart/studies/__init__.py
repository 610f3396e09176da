"""A reader against treebanks and people."""

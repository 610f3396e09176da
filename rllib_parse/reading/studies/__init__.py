"""Studies that compare a reader with treebanks and with human reading times."""

"""One file for each algorithm, with its loss and its defaults."""

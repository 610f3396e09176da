"""One file for each algorithm, with its options and its loss."""

"""Playing a split, summing its episodes up, and intervals."""

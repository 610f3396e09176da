"""From treebank files to a rung's trees."""

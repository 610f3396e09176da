"""For families in other packages: bases in plain Python, and `check_family`."""

"""What every family shares: the interfaces, packed batches, options, errors and files."""

"""From files to trees: reading, normalising, selecting a rung, splitting and downloading."""

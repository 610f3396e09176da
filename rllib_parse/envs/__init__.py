"""The environments: one compiled core, a packed face for speed, and Gymnasium's padded faces."""

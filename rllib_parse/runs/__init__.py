"""One run: from its options to an RLlib configuration, and its folder."""

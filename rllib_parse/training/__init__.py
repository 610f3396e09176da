"""Training on RLlib. This is the only part of the package that imports Ray."""

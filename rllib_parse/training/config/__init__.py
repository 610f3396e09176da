"""The options of `train`, and its configuration files. Nothing here imports Ray."""

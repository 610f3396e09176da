"""The readers: incremental parsers that report their effort at each word. See `protocol.py`."""

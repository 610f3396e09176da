"""Context-free grammars: the `Grammar` class, a reader for NLTK's notation, and tables for compiled code."""

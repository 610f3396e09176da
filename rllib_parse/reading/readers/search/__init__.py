"""The searcher as a reader: its effort, its beliefs and its trees at each word of a text."""

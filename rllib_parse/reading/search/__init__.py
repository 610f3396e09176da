"""The reader that searches an agenda."""

"""Keeps the import paths of earlier releases working."""

"""Psycholinguistic tools: incremental readers, word-by-word measures, the viewer and the studies."""

"""Plain torch: edge features, chart encoders, the candidate scorer, and saved policies."""

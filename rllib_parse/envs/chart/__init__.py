"""Left-corner chart parsing: an agent reads a sentence word by word, and scans, predicts and completes."""

# The best agent at height 4. It imitates the oracle.
# It invents no sentences: this grammar is so small that they would come very near the test sentences.
algo: dagger
encoder: boundary
hidden_size: 48
dropout: 0.1
steps: 100000
validations: 5
average_fraction: 0.3

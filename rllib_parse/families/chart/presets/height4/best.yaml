# The best agent at height 4. It imitates the oracle.
# This grammar is so small that most test sentences would be among any invented ones.
algo: dagger
encoder: boundary
hidden_size: 48
dropout: 0.1
steps: 100000
validations: 5
average_fraction: 0.3

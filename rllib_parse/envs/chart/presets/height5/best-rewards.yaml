# The best agent with no oracle, at height 5.
# A wasted edge costs 0.75 here, so a failed scan must count for less beside it than on `sparse`.
algo: hindsight
encoder: boundary
hidden_size: 48
lr: 0.006
dropout: 0.2
weight_decay: 0.03
temperature: 2.1
max_cost: 0.67
validations: 5
average_fraction: 0.3

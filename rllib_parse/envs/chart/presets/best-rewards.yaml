# The best agent with no oracle, above height 5.
# A wasted edge costs 0.75 here, so a failed scan must count for less beside it than on `sparse`.
algo: hindsight
encoder: boundary
hidden_size: 48
dropout: 0.1
rule_dropout: 0.3
temperature: 2.5
max_cost: 0.67
validations: 3
average_fraction: 0.3

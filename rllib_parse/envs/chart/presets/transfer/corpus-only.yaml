# Imitates the oracle on the corpus's sentences alone, at all heights.
height: 4
max_height: 8
algo: dagger
encoder: boundary
hidden_size: 48
peers: true
dropout: 0.2
rule_dropout: 0.5
weight_decay: 0.1
free_weight: 0.25
max_cost: 1
rollout_length: 2
validations: 2
average_fraction: 0.3

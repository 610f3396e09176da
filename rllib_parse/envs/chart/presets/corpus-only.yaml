# Imitates the oracle on the corpus's sentences alone. It suits the small budget, and overfits the large.
algo: dagger
encoder: boundary
hidden_size: 48
peers: true
dropout: 0.2
rule_dropout: 0.3
weight_decay: 0.1
free_weight: 0.25
max_cost: 1
rollout_length: 2
validations: 3
average_fraction: 0.3

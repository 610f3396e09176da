# Hindsight, since this track allows no oracle.
algo: hindsight
encoder: boundary
hidden_size: 48
peers: true
dropout: 0.2
rule_dropout: 0.2
weight_decay: 0.05
free_weight: 0.1
temperature: 2.5
replay_ratio: 2
validations: 3
average_fraction: 0.3

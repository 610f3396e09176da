# Hindsight, since this track allows no oracle. The winner of tune_configs/sparse-hindsight.yaml.
algo: hindsight
encoder: boundary
hidden_size: 48
lr: 0.006
dropout: 0.2
weight_decay: 0.03
temperature: 2.1
max_cost: 1.8
validations: 5
average_fraction: 0.3

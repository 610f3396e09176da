# A manager and a worker: the winner of tune_configs/sparse-hierarchy.yaml, at height 5.
algo: hindsight
encoder: hierarchy
hidden_size: 48
average_fraction: 0.3
lr: 0.0087
dropout: 0.25
weight_decay: 0.18
temperature: 1.8
max_cost: 2.8
validations: 5

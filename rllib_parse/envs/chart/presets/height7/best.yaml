# The best agent at height 7: that of heights 6 and 8, sped up by learning from fewer easy states.
algo: dagger
encoder: boundary
hidden_size: 48
peers: true
invented: 20000
lr: 0.0095
rule_dropout: 0.24
weight_decay: 0.13
free_weight: 0.4
max_cost: 1
rollout_length: 8
steps: 1000000
validations: 3
average_fraction: 0.3
easy_share: 0.1

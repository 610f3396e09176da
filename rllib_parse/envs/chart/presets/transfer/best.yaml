# The best agent on other grammars. It imitates the oracle.
# Height 6 alone carries over better than all heights together.
height: 6
algo: dagger
encoder: boundary
hidden_size: 48
peers: true
invented: 20000
lr: 0.0095
rule_dropout: 0.5
weight_decay: 0.13
free_weight: 0.4
max_cost: 1
rollout_length: 8
steps: 1000000
validations: 3
novelty: 0.7
dropout: 0.1
average_fraction: 0.3

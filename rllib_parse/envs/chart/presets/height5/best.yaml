# The best agent at height 5. It imitates the oracle, on the corpus and on invented sentences.
algo: dagger
encoder: boundary
hidden_size: 64
peers: true
invented: 20000
novelty: 0.3
lr: 0.007
dropout: 0.05
rule_dropout: 0.05
weight_decay: 0.05
free_weight: 0.2
max_cost: 1.1
rollout_length: 4
steps: 1000000
validations: 3
average_fraction: 0.3

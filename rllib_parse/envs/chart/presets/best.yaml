# The best agent above height 5. It imitates the oracle, on the corpus and on invented sentences.
# The winner of tune_configs/paper-dagger.yaml, with longer rounds for the longer budget.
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

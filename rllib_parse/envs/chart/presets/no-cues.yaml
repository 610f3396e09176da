# The best agent with no hand-made cues, chosen at height 5. It imitates the oracle.
algo: dagger
encoder: messages
hidden_size: 48
peers: true
dropout: 0.2
rule_dropout: 0.4
weight_decay: 0.1
free_weight: 0.6
rollout_length: 4
average_fraction: 0.3
validations: 3

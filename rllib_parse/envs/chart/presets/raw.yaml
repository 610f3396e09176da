# An agent with no hand-made features and no oracle. Set by hand on validation, at height 7.
algo: hindsight
encoder: messages
hidden_size: 48
invented: 20000
lr: 0.008
rule_dropout: 0.1
temperature: 2
max_cost: 0.67
envs_per_runner: 16
rollout_length: 12
validations: 3
average_fraction: 0.3

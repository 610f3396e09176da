# An agent with no hand-made features and no oracle, for the large budget. The best of four trials on validation.
algo: hindsight
encoder: messages
hidden_size: 48
invented: 20000
lr: 0.008
rule_dropout: 0.1
temperature: 4
max_cost: 0.67
envs_per_runner: 32
rollout_length: 8
steps: 1000000
validations: 4
average_fraction: 0.3

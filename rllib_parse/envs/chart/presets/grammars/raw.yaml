# An agent for generated grammars that has no hand-made features and no oracle. Set by hand, on `easy`.
algo: hindsight
encoder: gru
inputs: relations
hidden_size: 48
lr: 0.006
free_weight: 0.3
max_cost: 1
envs_per_runner: 32
rollout_length: 4
batch_size: 128
replay_ratio: 1
sequence_length: 8
validations: 4
average_fraction: 0.2

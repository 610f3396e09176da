# A smaller parser, for the synthetic sample.
algo: dagger
hidden_size: 256
lr: 0.003
dropout: 0.3
envs_per_runner: 128
rollout_length: 4
average_fraction: 0.3
steps: 1500000

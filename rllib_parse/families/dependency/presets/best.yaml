# The best parser. The oracle teaches it.
algo: dagger
hidden_size: 256
dropout: 0.3
lr: 0.003
envs_per_runner: 128
rollout_length: 4
average_fraction: 0.3
steps: 1500000

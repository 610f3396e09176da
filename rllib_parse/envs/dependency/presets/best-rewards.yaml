# The best parser that learns from rewards alone.
algo: ppo
hidden_size: 256
dropout: 0.1
lr: 0.002
entropy_coeff: 0.03
envs_per_runner: 128
rollout_length: 8
average_fraction: 0.3
steps: 1000000

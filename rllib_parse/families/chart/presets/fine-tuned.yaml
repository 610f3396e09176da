# A curriculum: imitate the oracle at heights 4 and 5, and then learn from rewards when a failed scan pays.
height: 5
encoder: boundary
hidden_size: 48
curriculum:
  - {algo: dagger, height: 4, dropout: 0.1, steps: 5000}
  - {algo: dagger, dropout: 0.2, value_coeff: 0.02, gamma: 0.9, steps: 35000}
algo: a2c
lr: 0.001
gamma: 0.9
td_lambda: 0.8
envs_per_runner: 32
rollout_length: 16
average_fraction: 0.3
steps: 40000

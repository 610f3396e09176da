# Latent trees for ListOps, in two stages.
algo: restarts
samples: 4
envs_per_runner: 128
value_coeff: 0
entropy_coeff: 0
validations: 5
checkpoint_seconds: 120
algo_options: {steps_per_iteration: 100000}
encoder: linear
hidden_size: 64
weight_decay: 0.1  # Without it, the composer is slow to learn sums.
final_lr_fraction: 0.02
curriculum:  # It finds the lists, and trains a composer on ever longer items.
  - envs_per_runner: 64
    lr: 0.01
    searches: 6
    search_length: 18
    search_fraction: 0.15
    settle_fraction: 0.85
    settle_length: 130  # So the last tenth has items of every length.
    average_fraction: 0.05
    validations: 20
    steps: 66000000
# Then the composer alone learns, from the whole split.
lr: 0.004
settle_fraction: 1
average_fraction: 0.2
steps: 44000000

# Latent trees for the small generated ListOps.
algo: restarts
samples: 4
envs_per_runner: 128
value_coeff: 0
entropy_coeff: 0
validations: 5
checkpoint_seconds: 120
algo_options: {steps_per_iteration: 100000}
encoder: linear
hidden_size: 32
lr: 0.007
settle_fraction: 0.7
steps: 1000000

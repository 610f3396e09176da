# Latent trees for SST.
algo: restarts
samples: 4
envs_per_runner: 128
value_coeff: 0
entropy_coeff: 0
validations: 5
checkpoint_seconds: 120
algo_options: {steps_per_iteration: 100000}
lr: 0.006
dropout: 0.5
weight_decay: 0.1
settle_fraction: 0.35
average_fraction: 0.25
episodes: 60000

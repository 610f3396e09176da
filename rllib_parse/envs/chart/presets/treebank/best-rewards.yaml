# The best reader of real text that learns from rewards alone.
algo: a2c
encoder: reader
hidden_size: 192
lr: 0.005
average_fraction: 0.3
envs_per_runner: 32
rollout_length: 16
train_step_limit: 400
validations: 0  # An untrained reader takes longer to play them than the small budget takes.
checkpoint_seconds: 180

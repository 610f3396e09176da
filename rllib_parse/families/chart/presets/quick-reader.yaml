# For `treebank`'s small budget, in which it learns more than `best`, whose settings are for long runs.
algo: dagger
encoder: reader
hidden_size: 192
dropout: 0.15
cost_loss: logistic
lr: 0.004
final_lr_fraction: 0.05
average_fraction: 0.2
envs_per_runner: 64
rollout_length: 32
batch_size: 512
train_step_limit: 400
validations: 0  # An untrained reader takes longer to play them than the small budget takes.
checkpoint_seconds: 180

# The best reader of real text, with settings for long runs. It imitates the oracle.
algo: dagger
encoder: reader
deep: true
hidden_size: 192
dropout: 0.2
peek: 0.5
cost_loss: logistic
free_weight: 1
lr: 0.002
final_lr_fraction: 0.05
average_fraction: 0.2
envs_per_runner: 128
rollout_length: 16
batch_size: 512
train_step_limit: 400
validations: 4
checkpoint_seconds: 180

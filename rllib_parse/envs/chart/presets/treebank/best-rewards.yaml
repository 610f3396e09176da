# The best reader of real text that learns from rewards alone: the winner of tune_configs/treebank-probing.yaml.
algo: probing
encoder: reader
deep: true
hidden_size: 192
dropout: 0.008
peek: 0.5
cost_loss: logistic
free_weight: 0.51
lr: 0.0024
final_lr_fraction: 0.05
average_fraction: 0.2
envs_per_runner: 64
rollout_length: 16
batch_size: 512
train_step_limit: 512
validations: 4
checkpoint_seconds: 180

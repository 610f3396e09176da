# The reader of real text that learns from rewards alone. Its winner is the track's `best-rewards`.
track: treebank
algo: probing
encoder: reader
hidden_size: 192
cost_loss: logistic
final_lr_fraction: 0.05
average_fraction: 0.2
envs_per_runner: 64
rollout_length: 16
batch_size: 512
train_step_limit: 512
steps: 300000
deep: {choice: [false, true]}
lr: {log_uniform: [1.5e-3, 8e-3]}
dropout: {uniform: [0, 0.2]}
peek: {choice: [0, 0.5]}
free_weight: {log_uniform: [0.5, 2]}
sweep: {trials: 10, stages: 1, final_seeds: 0}

# The best parser for this small treebank, which needs more dropout.
algo: dagger
hidden_size: 256
lr: 0.003
morphology: true
encoder: wide
dropout: 0.45
final_lr_fraction: 0.03
envs_per_runner: 64
rollout_length: 48
batch_size: 1024
average_fraction: 0.2
validations: 4
checkpoint_seconds: 120
steps: 800000

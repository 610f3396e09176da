# The best parser for this small treebank, which needs more dropout. It is set for tagged input.
algo: dagger
encoder: tagging
raw_text: true
crossing: true
hidden_size: 256
dropout: 0.4
untagged_share: 0.15
weight_decay: 0.1
lr: 0.003
final_lr_fraction: 0.2
envs_per_runner: 32
rollout_length: 64
batch_size: 256
average_fraction: 0.4
validations: 4
checkpoint_seconds: 120
steps: 1200000

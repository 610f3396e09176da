# The best parser for a full treebank. It imitates the oracle, and parses raw text too.
algo: dagger
encoder: tagging
raw_text: true
crossing: true
hidden_size: 256
dropout: 0.3
lr: 0.003
final_lr_fraction: 0.03
envs_per_runner: 48
rollout_length: 96
batch_size: 512
average_fraction: 0.2
validations: 4
checkpoint_seconds: 120
steps: 4000000

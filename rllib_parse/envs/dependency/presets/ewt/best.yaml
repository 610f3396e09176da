# The parser for EWT's dev file, which is small, and so needs more dropout.
algo: dagger
encoder: tagging
raw_text: true
crossing: true
hidden_size: 256
dropout: 0.4
lr: 0.003
final_lr_fraction: 0.03
envs_per_runner: 32
rollout_length: 64
batch_size: 256
average_fraction: 0.2
validations: 4
checkpoint_seconds: 120
steps: 1000000

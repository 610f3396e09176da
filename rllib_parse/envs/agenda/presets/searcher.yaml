# A reader for docs/reading.md. It searches best first, unless --steps gives a budget for learning the order.
env: agenda
shares: 86/4/10
language_model: openai-community/gpt2
algo: a2c
samples: 4
envs_per_runner: 32
lr: 0.01
entropy_coeff: 0
validations: 0
checkpoint_seconds: 180
steps: 0

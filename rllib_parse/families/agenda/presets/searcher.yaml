# The standard reader of docs/reading.md. Its generative model is trained first, and then the search's order.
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
steps: 300000

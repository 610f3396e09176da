# The rate and discount of `paper-ac`, around the paper's 0.001 and 0.9, with an update after each step.
algo: a2c
inputs: paper
hidden_size: 256
detach_value: true
final_lr_fraction: 1
td_lambda: 0
grad_clip: 0
entropy_coeff: 0
value_coeff: 1
rollout_length: 1
envs_per_runner: 1
encoder: gru
corpus: open
height: 5
steps: 16000
train_step_limit: 64  # Each update reads the whole chart again, so the late steps of a lost episode are the dearest.
lr: {grid: [3e-4, 1e-3, 3e-3]}
gamma: {grid: [0.5, 0.9]}
sweep: {stages: 1, final_seeds: 0}

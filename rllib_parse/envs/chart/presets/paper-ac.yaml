# The paper's actor-critic: one-step updates, and a value loss that trains only the value head.
algo: a2c
encoder: gru
inputs: paper
hidden_size: 256
detach_value: true
lr: 0.001
final_lr_fraction: 1
gamma: 0.9
td_lambda: 0
grad_clip: 0
entropy_coeff: 0
value_coeff: 1
train_step_limit: 0
# One update takes a step from each of these episodes. The paper's own way is envs_per_runner: 1.
envs_per_runner: 32
rollout_length: 1

# `paper-dqn` with an update after each step, over the rate and discount that the paper could not search.
algo: dqn
inputs: paper
hidden_size: 256
final_lr_fraction: 1
td_lambda: 0
grad_clip: 0
td_loss: mse
double_q: false
replay_capacity: 0
target_update: 0
final_epsilon: 0.01
exploration_fraction: 0.3
train_step_limit: 0
rollout_length: 1
envs_per_runner: 1
encoder: bigru
corpus: open
height: 5
steps: 15000
lr: {grid: [1e-4, 1e-3]}
gamma: {grid: [0.3, 0.6, 0.9]}
sweep: {stages: 1, final_seeds: 0}

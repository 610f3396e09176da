# The paper's tabular Q-learning.
algo: tabular
lr: 0.001
final_lr_fraction: 1
gamma: 0.9
final_epsilon: 0.01
exploration_fraction: 0.3
train_step_limit: 0
envs_per_runner: 32

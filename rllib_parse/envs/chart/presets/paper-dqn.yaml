# The paper's DQN: one-step semi-gradient TD with squared error, no replay and no target network.
algo: dqn
encoder: gru
inputs: paper
hidden_size: 256
lr: 0.001
final_lr_fraction: 1
gamma: 0.9
td_lambda: 0
grad_clip: 0
td_loss: mse
double_q: false
replay_capacity: 0
target_update: 0
final_epsilon: 0.01
exploration_fraction: 0.3
train_step_limit: 0
# One update takes a step from each of these episodes. The paper's own way is envs_per_runner: 1.
envs_per_runner: 32
rollout_length: 1

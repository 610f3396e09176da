# The winner of tune_configs/dqn.yaml.
corpus:
- open
height: 5
encoder: rnn
hidden_size: 128
algo: dqn
lr: 0.00898870638210999
final_lr_fraction: 0.1
gamma: 0.2659373427056519
td_lambda: 0.5
grad_clip: 1.0
envs_per_runner: 16
rollout_length: 8
batch_size: 128
replay_capacity: 5000
replay_ratio: 2.0
learning_starts: 1000
target_update: 2000
double_q: true
td_loss: huber
final_epsilon: 0.01
exploration_fraction: 0.19792567121727503
steps: 20000

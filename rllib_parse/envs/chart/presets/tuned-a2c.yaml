# The winner of tune_configs/a2c.yaml.
corpus:
- open
height: 5
encoder: rnn
hidden_size: 64
algo: a2c
lr: 0.00837744694889366
final_lr_fraction: 0.1
gamma: 0.5690543559152699
td_lambda: 0.5
grad_clip: 1.0
envs_per_runner: 16
rollout_length: 16
entropy_coeff: 0.018255173020899313
value_coeff: 0.25
steps: 20000

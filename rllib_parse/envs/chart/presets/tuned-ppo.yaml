# The winner of tune_configs/ppo.yaml.
corpus:
- open
height: 5
encoder: lstm
hidden_size: 256
algo: ppo
lr: 0.0031843926676533084
final_lr_fraction: 0.1
gamma: 0.44301496075661295
td_lambda: 0.5
grad_clip: 1.0
envs_per_runner: 32
rollout_length: 16
batch_size: 256
epochs: 2
clip: 0.2
entropy_coeff: 0.02014682156411686
value_coeff: 0.25
steps: 20000

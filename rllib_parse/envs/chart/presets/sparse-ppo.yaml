# The baseline on `sparse`: the winner of tune_configs/sparse-ppo.yaml, at height 5.
algo: ppo
encoder: boundary
hidden_size: 48
average_fraction: 0.3
lr: 0.0065
gamma: 0.92
td_lambda: 0.96
entropy_coeff: 0.006
validations: 5

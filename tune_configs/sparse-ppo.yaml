# The baseline of sparse-hindsight.yaml, with the same model and budget.
track: sparse
algo: ppo
encoder: boundary
hidden_size: 48
average_fraction: 0.3
lr: {log_uniform: [2e-3, 1e-2]}
gamma: {uniform: [0.9, 1]}
td_lambda: {uniform: [0.7, 1]}
entropy_coeff: {log_uniform: [1e-3, 3e-2]}
train_step_limit: {choice: [128, 512]}
sweep: {trials: 10, stages: 1, final_seeds: 0}

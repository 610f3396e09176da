# The hierarchical agent, with the space and the budget that sparse-hindsight.yaml gives the flat one.
track: sparse
algo: hindsight
encoder: hierarchy
hidden_size: 48
average_fraction: 0.3
lr: {log_uniform: [2e-3, 1e-2]}
dropout: {uniform: [0.1, 0.35]}
weight_decay: {log_uniform: [0.02, 0.4]}
temperature: {uniform: [1, 2.5]}
max_cost: {uniform: [0.5, 3]}
sweep: {trials: 10, stages: 1, final_seeds: 0}

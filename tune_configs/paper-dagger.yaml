# `best` on `paper`. Its winner at height 6 serves heights 6 to 8.
track: paper
height: 6
algo: dagger
encoder: boundary
hidden_size: 48
peers: true
invented: 20000
rollout_length: 4
average_fraction: 0.3
steps: 200000
novelty: {uniform: [0.2, 0.7]}
lr: {log_uniform: [5e-3, 1.2e-2]}
rule_dropout: {uniform: [0.05, 0.4]}
weight_decay: {log_uniform: [0.02, 0.15]}
free_weight: {log_uniform: [0.15, 0.5]}
max_cost: {uniform: [1, 2]}
sweep: {trials: 8, stages: 1, final_seeds: 0}

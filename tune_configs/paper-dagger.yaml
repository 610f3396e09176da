# DAgger on `paper`, at height 5 and without peers. The settings of `best` began from its winner.
track: paper
algo: dagger
encoder: boundary
hidden_size: 48
average_fraction: 0.3
lr: {log_uniform: [4e-3, 1e-2]}
dropout: {uniform: [0.05, 0.3]}
rule_dropout: {uniform: [0.1, 0.7]}
weight_decay: {log_uniform: [0.02, 0.3]}
free_weight: {log_uniform: [0.03, 0.5]}
sweep: {trials: 8, stages: 1, final_seeds: 0}

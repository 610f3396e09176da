# Starting points for each corpus. They have not been tuned: see docs/latent.md.
algo: a2c
samples: 4
envs_per_runner: 128
value_coeff: 0
entropy_coeff: 0
validations: 5
checkpoint_seconds: 120
algo_options: {steps_per_iteration: 100000}
cases:
  - &lists
    when: {corpus: listops}
    encoder: linear
    hidden_size: 64
    lr: 0.007
    searches: 3
    search_length: 30
    search_fraction: 0.2
    settle_fraction: 0.7
    steps: 50000000
  - {<<: *lists, when: {corpus: sample}, hidden_size: 32, searches: 0, search_length: 0, search_fraction: 0.25, steps: 1000000}
  - {when: {}, lr: 0.003, dropout: 0.3, settle_fraction: 0.5, average_fraction: 0.25, episodes: 60000}

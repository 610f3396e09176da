# The best learner for each corpus. docs/latent-results.md says how these were chosen.
algo: a2c
samples: 4
envs_per_runner: 128
value_coeff: 0
entropy_coeff: 0
validations: 5
checkpoint_seconds: 120
algo_options: {steps_per_iteration: 100000}
cases:
  - when: {corpus: listops}
    encoder: linear
    hidden_size: 64
    weight_decay: 0.1  # Without it, the composer is slow to learn sums.
    final_lr_fraction: 0.02
    curriculum:  # It finds the lists, and trains a composer on ever longer items.
      - envs_per_runner: 64
        lr: 0.01
        searches: 6
        search_length: 18
        search_fraction: 0.15
        settle_fraction: 0.85
        settle_length: 130  # So the last tenth has items of every length.
        average_fraction: 0.05
        validations: 20
        steps: 66000000
    # Then the composer alone learns, from the whole split.
    lr: 0.004
    settle_fraction: 1
    average_fraction: 0.2
    steps: 44000000
  - {when: {corpus: sample}, encoder: linear, hidden_size: 32, lr: 0.007, settle_fraction: 0.7, steps: 1000000}
  - &texts
    when: {corpus: sst}
    lr: 0.006
    dropout: 0.5
    weight_decay: 0.1
    settle_fraction: 0.35
    average_fraction: 0.25
    episodes: 60000
  - {<<: *texts, when: {corpus: snli}, dropout: 0.2, settle_fraction: 0.5, episodes: 100000}
  - {<<: *texts, when: {}, lr: 0.003, dropout: 0.3, settle_fraction: 0.5}

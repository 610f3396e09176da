# The best agent that learns from rewards alone: on each track, and with no track at each height.
algo: a2c
encoder: boundary
hidden_size: 48
lr: 0.005
average_fraction: 0.3
cases:
  - {when: {track: paper, height: 5}, algo: ppo, validations: 5}
  - {when: {track: paper}, validations: 5}
  - {when: {track: transfer}, validations: 5}
  - {when: {track: sparse}, algo: ppo, gamma: 0.99, td_lambda: 0.95, validations: 5}
  - when: {track: treebank}
    encoder: reader
    hidden_size: 192
    envs_per_runner: 32
    rollout_length: 16
    train_step_limit: 400
    validations: 0  # An untrained reader takes longer to play them than the small budget takes.
    checkpoint_seconds: 180
  - {when: {height: 4}, steps: 20000}
  - {when: {height: 5}, algo: ppo, steps: 80000}
  - {when: {height: 6}, steps: 200000}

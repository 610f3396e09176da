# The leaderboard's winner at each height among agents that learn from rewards alone, and a dependency parser.
algo: a2c
encoder: boundary
hidden_size: 48
lr: 0.005
average_fraction: 0.3
cases:
  - when: {env: dependency}
    algo: ppo
    encoder: window
    hidden_size: 256
    dropout: 0.1
    lr: 0.002
    entropy_coeff: 0.03
    envs_per_runner: 128
    rollout_length: 8
    steps: 1000000
  - {when: {height: 4}, steps: 20000}
  - {when: {height: 5}, algo: ppo, steps: 80000}
  - {when: {height: 6}, steps: 200000}

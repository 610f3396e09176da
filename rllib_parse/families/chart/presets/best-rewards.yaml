# The leaderboard's winner at each height among agents that learn from rewards alone.
algo: a2c
encoder: boundary
hidden_size: 48
lr: 0.005
average_fraction: 0.3
cases:
  - {when: {height: 4}, steps: 20000}
  - {when: {height: 5}, algo: ppo, steps: 80000}
  - {when: {height: 6}, steps: 200000}

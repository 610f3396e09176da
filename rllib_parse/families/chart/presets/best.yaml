# The leaderboard's winner at each height. The oracle teaches it.
algo: dagger
encoder: boundary
hidden_size: 48
average_fraction: 0.3
cases:
  - {when: {height: 4}, dropout: 0.1, steps: 20000}
  - {when: {height: 5}, dropout: 0.2, cost_loss: logistic, steps: 100000}
  - {when: {height: 6}, dropout: 0.4, weight_decay: 0.3, steps: 100000}
  - {when: {height: 7}, dropout: 0.1, steps: 60000}
  - {when: {height: 8}, dropout: 0.1, steps: 60000}

algo: dqn
corpus: open
height: 5
steps: 20000
lr: {log_uniform: [5e-4, 1e-2]}
gamma: {uniform: [0.1, 0.9]}
hidden_size: {choice: [64, 128, 256]}
encoder: {choice: [rnn, gru, lstm]}
exploration_fraction: {uniform: [0.05, 0.5]}
batch_size: {choice: [128, 256, 512]}
replay_capacity: {choice: [5000, 20000]}
envs_per_runner: {choice: [16, 64]}
sweep: {searcher: optuna, scheduler: asha, trials: 16, stages: 4, trial_minutes: 3}

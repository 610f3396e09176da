algo: ppo
corpus: open
height: 5
steps: 20000
lr: {log_uniform: [5e-4, 1e-2]}
gamma: {uniform: [0.1, 0.9]}
hidden_size: {choice: [64, 128, 256]}
encoder: {choice: [rnn, gru, lstm]}
entropy_coeff: {log_uniform: [1e-3, 1e-1]}
batch_size: {choice: [128, 256, 512]}
epochs: {integer: [1, 3]}
sweep: {searcher: optuna, scheduler: asha, trials: 16, stages: 4, trial_minutes: 3}

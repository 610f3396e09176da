# For a cluster with GPUs and --storage. Up to 32 trials run at once, four to a GPU.
algo: ppo
corpus: open
height: 6
steps: 2e6
envs_per_runner: 128
lr: {log_uniform: [1e-4, 1e-2]}
gamma: {uniform: [0.1, 0.99]}
td_lambda: {uniform: [0, 1]}
entropy_coeff: {log_uniform: [1e-4, 1e-1]}
batch_size: {choice: [512, 1024, 2048]}
hidden_size: {choice: [128, 256, 512]}
encoder: {choice: [rnn, gru, lstm, bigru, attention]}
sweep:
  searcher: optuna
  scheduler: asha
  trials: 256
  stages: 16
  seeds: 2
  minutes: 480
  gpus_per_trial: 0.25
  concurrent: 32
  retries: 2

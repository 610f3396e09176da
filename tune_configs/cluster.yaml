# The search of docs/paper.md at height 7, with a hundred times the steps. It is for a cluster with GPUs and
# --storage. Up to 32 trials run at once, four to a GPU.
track: paper
height: 7
inputs: paper
steps: 1e7
envs_per_runner: 128
average_fraction: 0.2
algo: {choice: [dqn, a2c, ppo, hindsight]}
encoder: {choice: [gru, lstm, attention]}
hidden_size: {choice: [128, 256, 512]}
lr: {log_uniform: [5e-4, 1e-2]}
batch_size: {choice: [512, 1024, 2048]}
invented: {choice: [20000, 100000]}
gamma: {uniform: [0.5, 0.99], when: {algo: [dqn, a2c, ppo]}}
td_lambda: {uniform: [0, 1], when: {algo: [dqn, a2c, ppo]}}
entropy_coeff: {log_uniform: [1e-3, 3e-2], when: {algo: [a2c, ppo]}}
sequence_length: {choice: [8, 16], when: {algo: hindsight}}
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

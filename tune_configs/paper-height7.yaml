# The first round of the study in docs/paper.md: 38 random trials of each algorithm, with no cues or oracle.
track: paper
height: 7
inputs: paper
steps: 100000
seed: 100  # The winners are tested with seeds 0 to 4.
algo: {grid: [dqn, a2c, ppo, hindsight]}
encoder: {choice: [rnn, gru, lstm, attention]}
hidden_size: {choice: [32, 64, 128]}
lr: {log_uniform: [5e-4, 2e-2]}
invented: {choice: [0, 1000, 20000]}
gamma: {choice: [0.5, 0.9, 0.97, 0.99], when: {algo: [dqn, a2c, ppo]}}
td_lambda: {uniform: [0, 1], when: {algo: [dqn, a2c, ppo]}}
train_step_limit: {choice: [64, 128, 512], when: {algo: [dqn, a2c, ppo]}}
replay_capacity: {choice: [0, 5000, 50000], when: {algo: dqn}}
exploration_fraction: {uniform: [0.02, 0.5], when: {algo: dqn}}
entropy_coeff: {log_uniform: [1e-3, 1e-1], when: {algo: [a2c, ppo]}}
replay_ratio: {log_uniform: [0.5, 2], when: {algo: hindsight}}
sequence_length: {choice: [8, 32], when: {algo: hindsight}}
temperature: {uniform: [1, 3], when: {algo: hindsight}}
free_weight: {log_uniform: [0.03, 0.5], when: {algo: hindsight}}
envs_per_runner: {choice: [16, 32], when: {algo: [a2c, hindsight]}}
sweep: {trials: 38, stages: 1, final_seeds: 0}

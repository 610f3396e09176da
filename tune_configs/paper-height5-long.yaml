# The second round of the study in docs/paper.md: ten times the steps, in the ranges that did well in the first.
track: paper
height: 5
inputs: paper
steps: 1000000
seed: 100  # The winners are tested with seeds 0 to 4.
envs_per_runner: 64
average_fraction: 0.2
algo: {grid: [dqn, a2c, ppo, hindsight]}
encoder: {choice: [gru, lstm]}
hidden_size: {choice: [64, 128]}
lr: {log_uniform: [2e-3, 1.2e-2]}
invented: {choice: [20000, 100000]}
gamma: {uniform: [0.5, 0.93], when: {algo: [dqn, a2c, ppo]}}
td_lambda: {uniform: [0, 0.6], when: {algo: [dqn, a2c, ppo]}}
replay_capacity: {choice: [0, 5000], when: {algo: dqn}}
entropy_coeff: {log_uniform: [2e-3, 2e-2], when: {algo: [a2c, ppo]}}
rollout_length: {choice: [4], when: {algo: [a2c, hindsight]}}
batch_size: {choice: [256], when: {algo: hindsight}}
replay_ratio: {choice: [1], when: {algo: hindsight}}
sequence_length: {choice: [8, 16], when: {algo: hindsight}}
temperature: {uniform: [1, 2.2], when: {algo: hindsight}}
free_weight: {log_uniform: [0.1, 0.5], when: {algo: hindsight}}
sweep: {trials: 3, stages: 1, final_seeds: 0}

# The second round of the study in docs/paper.md: ten times the steps, in the ranges that did well in the first.
track: paper
height: 7
inputs: paper
steps: 1000000
seed: 100  # The winners are tested with seeds 0 to 4.
hidden_size: 128
envs_per_runner: 64
average_fraction: 0.2
algo: {grid: [hindsight, ppo, a2c, dqn]}
encoder: {choice: [gru, lstm]}
lr: {log_uniform: [2e-3, 7e-3]}
invented: {choice: [20000, 50000]}
gamma: {uniform: [0.9, 0.99], when: {algo: [dqn, a2c, ppo]}}
td_lambda: {uniform: [0.1, 0.7], when: {algo: [dqn, a2c, ppo]}}
train_step_limit: {choice: [256, 512], when: {algo: [dqn, a2c, ppo]}}
replay_capacity: {choice: [5000, 50000], when: {algo: [dqn, hindsight]}}
entropy_coeff: {log_uniform: [1e-3, 1.5e-2], when: {algo: [a2c, ppo]}}
epochs: {choice: [2], when: {algo: ppo}}
rollout_length: {choice: [4], when: {algo: hindsight}}
batch_size: {choice: [256], when: {algo: hindsight}}
replay_ratio: {choice: [1], when: {algo: hindsight}}
sequence_length: {choice: [8, 16], when: {algo: hindsight}}
temperature: {uniform: [1.3, 2.4], when: {algo: hindsight}}
free_weight: {log_uniform: [0.08, 0.4], when: {algo: hindsight}}
sweep: {trials: 3, stages: 1, final_seeds: 0}

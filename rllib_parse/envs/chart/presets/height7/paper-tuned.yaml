# The paper's network and inputs, with no oracle. It has the algorithm and the network of the winner of
# tune_configs/paper-height7.yaml. The rest was set by hand on validation, for ten times the steps.
algo: hindsight
encoder: gru
inputs: paper
hidden_size: 128
invented: 50000
lr: 0.005
free_weight: 0.2
envs_per_runner: 64
rollout_length: 4
batch_size: 256
replay_capacity: 50000
replay_ratio: 1
sequence_length: 16
average_fraction: 0.2
steps: 1000000

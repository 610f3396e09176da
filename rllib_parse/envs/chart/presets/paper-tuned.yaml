# The paper's network and inputs, with no oracle: the winner of tune_configs/paper-height5-long.yaml.
algo: hindsight
encoder: lstm
inputs: paper
hidden_size: 128
invented: 20000
lr: 0.00285
temperature: 1.24
free_weight: 0.456
envs_per_runner: 64
rollout_length: 4
batch_size: 256
replay_ratio: 1
sequence_length: 8
average_fraction: 0.2
steps: 1000000

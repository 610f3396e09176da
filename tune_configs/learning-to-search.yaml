# The table in docs/dependency.md: roll-in by roll-out by reference, on three seeds.
env: dependency
corpus: ewt
labels: false  # Three actions, so every one is rolled out.
algo: lols
hidden_size: 128
dropout: 0.2
lr: 0.003
average_fraction: 0.2
envs_per_runner: 512
rollout_length: 1
batch_size: 128
steps: 100000
seed: {grid: [0, 1, 2]}
reference: {grid: [optimal, suboptimal, bad]}
roll_in: {grid: [reference, learned]}
roll_out: {grid: [reference, mixture, learned]}
sweep: {stages: 1, final_seeds: 0}

# Roll-in by roll-out by reference: 18 cells, each of which takes about three minutes.
env: dependency
corpus: ewt
labels: false  # Three actions, so every one is rolled out.
algo: lols
hidden_size: 128
dropout: 0.2
lr: 0.003
average_fraction: 0.2
envs_per_runner: 256
rollout_length: 1
steps: 200000
reference: {grid: [optimal, suboptimal, bad]}
roll_in: {grid: [reference, learned]}
roll_out: {grid: [reference, mixture, learned]}
sweep: {stages: 2, final_seeds: 0}

# The best agent on generated grammars. It imitates the oracle. These settings were set by hand.
algo: dagger
encoder: merit
lr: 0.005
free_weight: 0.4
max_cost: 1
rollout_length: 16
validations: 2
average_fraction: 0.3

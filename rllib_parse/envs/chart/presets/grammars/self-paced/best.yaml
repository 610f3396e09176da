# The best self-paced agent on generated grammars. These settings were set by hand.
# It learns from rewards: an oracle that knows the unread words does not show the cheapest way to read on.
algo: ppo
encoder: merit
lr: 0.003
gamma: 0.9
td_lambda: 0.8
epochs: 1
batch_size: 512
entropy_coeff: 0.003
validations: 2
average_fraction: 0.2

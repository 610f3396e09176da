# The best agent on generated grammars with no oracle. These settings were set by hand.
algo: hindsight
encoder: merit
envs_per_runner: 32
rollout_length: 10
replay_ratio: 0.4
temperature: 1.5
validations: 2
average_fraction: 0.3

# The best agent with no oracle, on other grammars.
height: 4
max_height: 8
algo: hindsight
encoder: boundary
hidden_size: 48
dropout: 0.1
rule_dropout: 0.3
temperature: 2.5
max_cost: 0.67
validations: 2
envs_per_runner: 4
rollout_length: 48
average_fraction: 0.3

# An agent with no hand-made features and no oracle. As with `best` at this height, it invents no sentences.
algo: hindsight
encoder: messages
hidden_size: 48
dropout: 0.1
rule_dropout: 0.3
temperature: 2.5
max_cost: 0.67
validations: 3
average_fraction: 0.3

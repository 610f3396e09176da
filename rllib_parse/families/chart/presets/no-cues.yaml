# The best agent with no hand-made cues, chosen at height 5. The oracle teaches it.
algo: dagger
encoder: messages
hidden_size: 48
dropout: 0.2
cost_loss: logistic
average_fraction: 0.3
validations: 5

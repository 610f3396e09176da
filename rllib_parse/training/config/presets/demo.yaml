# A first run: about half a minute on one core, on the sample corpus.
algo: ppo
hidden_size: 128
steps: 30000

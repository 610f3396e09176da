# A first run: about half a minute on one core, on the sample corpus.
algo: ppo
height: 4
hidden_size: 128
steps: 30000

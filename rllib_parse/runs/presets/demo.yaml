# A first run: PPO for a few seconds, on the sample corpus.
algo: ppo
steps: 30000

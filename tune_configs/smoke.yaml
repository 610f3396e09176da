# Under two minutes on a laptop, with no download. It shows that a sweep works, and little else.
algo: ppo
steps: 6000
hidden_size: 32
lr: {log_uniform: [1e-4, 1e-2]}
gamma: {choice: [0.5, 0.9]}
sweep: {scheduler: asha, trials: 4, stages: 2, final_seeds: 1}

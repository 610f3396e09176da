# Sweeps the ModelV2 of examples/chart_model.py, whose folder must be on PYTHONPATH.
encoder: chart_model:ChartModel
algo: ppo
steps: 20000
lr: {log_uniform: [1e-3, 2e-2]}
custom_model_config:
  size: {choice: [16, 32, 64]}
sweep: {scheduler: asha, trials: 8, stages: 4, final_seeds: 1}

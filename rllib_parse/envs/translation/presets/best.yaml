# The best of the four algorithms on Multi30k's validation pairs.
algo: lols
roll_out: learned
average_fraction: 0.3
validations: 3
checkpoint_seconds: 120
steps: 15000

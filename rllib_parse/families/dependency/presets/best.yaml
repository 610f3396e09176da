# The best parser. The oracle teaches it.
algo: dagger
hidden_size: 256
lr: 0.003
cases:
  # These two are small, and the first is synthetic.
  - &small
    when: {corpus: sample}
    dropout: 0.3
    envs_per_runner: 128
    rollout_length: 4
    average_fraction: 0.3
    steps: 1500000
  - {<<: *small, when: {corpus: ewt}}
  - &latin
    when: {corpus: latin-perseus}
    morphology: true
    encoder: wide
    dropout: 0.45
    final_lr_fraction: 0.03
    envs_per_runner: 64
    rollout_length: 48
    batch_size: 1024
    average_fraction: 0.2
    validations: 4
    checkpoint_seconds: 120
    steps: 800000
  - {<<: *latin, when: {}, dropout: 0.2, steps: 2500000}

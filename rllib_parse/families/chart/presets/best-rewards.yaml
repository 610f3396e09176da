# The best agent that learns from rewards alone: on each track, and with no track at each height.
algo: a2c
encoder: boundary
hidden_size: 48
lr: 0.005
average_fraction: 0.3
cases:
  - &low
    when: {track: sparse, height: 5}
    algo: hindsight
    lr: 0.006
    dropout: 0.2
    weight_decay: 0.03
    temperature: 2.1
    max_cost: 1.8
    validations: 5
  - when: {track: sparse}
    algo: hindsight
    peers: true
    count_words: true
    dropout: 0.2
    rule_dropout: 0.2
    rule_noise: 0.1
    weight_decay: 0.05
    free_weight: 0.1
    temperature: 2.5
    replay_ratio: 2
    validations: 3
  # A wasted edge costs three times as much on these, so a failed scan must count for less beside it.
  - {<<: *low, when: {track: paper, height: 4}, max_cost: 0.67}
  - {<<: *low, when: {track: paper, height: 5}, max_cost: 0.67}
  - &high {when: {track: paper}, algo: hindsight, dropout: 0.1, rule_dropout: 0.3, temperature: 2.5, max_cost: 0.67, validations: 3}
  - {<<: *high, when: {track: transfer}, height: 4, max_height: 8, envs_per_runner: 4, rollout_length: 48, validations: 2}
  - when: {track: treebank}
    encoder: reader
    hidden_size: 192
    envs_per_runner: 32
    rollout_length: 16
    train_step_limit: 400
    validations: 0  # An untrained reader takes longer to play them than the small budget takes.
    checkpoint_seconds: 180
  - {when: {height: 4}, steps: 20000}
  - {when: {height: 5}, algo: ppo, steps: 80000}
  - {when: {height: 6}, steps: 200000}

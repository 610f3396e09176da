# The best agent on each track, and with no track at each height. The oracle teaches it, where one may.
algo: dagger
encoder: boundary
hidden_size: 48
average_fraction: 0.3
cases:
  # This grammar is so small that most test sentences would be among the invented ones.
  - {when: {track: paper, height: 4}, dropout: 0.1, validations: 5}
  - when: {track: paper, height: 5}
    peers: true
    count_words: true
    hidden_size: 64
    invented: 20000
    novelty: 0.3
    lr: 0.007
    dropout: 0.05
    rule_dropout: 0.05
    weight_decay: 0.05
    free_weight: 0.2
    max_cost: 1.1
    rollout_length: 4
    steps: 1000000
    validations: 3
  - &high  # The winner of tune_configs/paper-dagger.yaml, with longer rounds for the longer budget.
    when: {track: paper}
    peers: true
    count_words: true
    invented: 20000
    lr: 0.0095
    rule_dropout: 0.24
    weight_decay: 0.13
    free_weight: 0.4
    max_cost: 1
    rollout_length: 8
    steps: 1000000
    validations: 3
  # In single runs, height 6 alone carried over to other grammars better than all heights together.
  - {<<: *high, when: {track: transfer}, height: 6, novelty: 0.7, dropout: 0.1, rule_dropout: 0.5, rule_noise: 0.1}
  - when: {track: sparse, height: 5}  # The winner of tune_configs/sparse-hindsight.yaml.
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
  - when: {track: treebank}
    encoder: deep-reader
    hidden_size: 192
    dropout: 0.2
    peek: 0.5
    cost_loss: logistic
    free_weight: 1
    lr: 0.002
    final_lr_fraction: 0.05
    average_fraction: 0.2
    envs_per_runner: 128
    rollout_length: 16
    batch_size: 512
    train_step_limit: 400
    validations: 0  # An untrained reader takes longer to play them than the small budget takes.
    checkpoint_seconds: 180
  - {when: {height: 4}, dropout: 0.1, steps: 20000}
  - {when: {height: 5}, dropout: 0.2, cost_loss: logistic, steps: 100000}
  - {when: {height: 6}, dropout: 0.4, weight_decay: 0.3, steps: 100000}
  - {when: {height: 7}, dropout: 0.1, steps: 60000}
  - {when: {height: 8}, dropout: 0.1, steps: 60000}

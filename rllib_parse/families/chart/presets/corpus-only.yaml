# The best taught agent that trains on the corpus's sentences alone. It suits the small budget, and overfits the large.
algo: dagger
encoder: boundary
hidden_size: 48
average_fraction: 0.3
cases:
  - {when: {track: paper, height: 4}, dropout: 0.1, validations: 5}
  - &among_peers
    when: {track: paper}
    peers: true
    count_words: true
    dropout: 0.2
    rule_dropout: 0.3
    rule_noise: 0.15
    weight_decay: 0.1
    free_weight: 0.25
    max_cost: 1
    rollout_length: 2
    validations: 3
  - {<<: *among_peers, when: {track: transfer}, height: 4, max_height: 8, rule_dropout: 0.5, validations: 2}
  - {<<: *among_peers, when: {}}

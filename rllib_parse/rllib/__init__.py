"""What all algorithms share: the runner, the learner, RLlib's module, and starting Ray."""

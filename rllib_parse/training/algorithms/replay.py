"""The replay buffer."""

import numpy as np

from rllib_parse.training.engine.experience import Fragment


class Replay:
    """The latest whole episodes, up to `capacity` steps. Every step is as likely to be drawn as any other."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.steps = capacity, 0
        self.episodes: list[Fragment] = []

    def add(self, episodes: list[Fragment]) -> None:
        self.episodes += episodes
        self.steps += sum(len(episode.rewards) for episode in episodes)
        oldest = 0
        while self.steps > self.capacity and oldest < len(self.episodes) - 1:
            self.steps -= len(self.episodes[oldest].rewards)
            oldest += 1
        del self.episodes[:oldest]

    def sample(self, steps: float, stream: np.random.Generator) -> list[Fragment]:
        """Episodes with about `steps` steps in all."""
        count = max(1, round(steps * len(self.episodes) / self.steps))
        return [self.episodes[index] for index in stream.integers(len(self.episodes), size=count)]

"""The agent: a small network over the columns of `view`."""

from torch import nn

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.envs.translation import view
from rllib_parse.nn.interface import Batch, Memory, Model, Scores
from rllib_parse.nn.lookups import ColumnVectors


class Interpreter(Model):
    reads = dict

    def __init__(self, grammar: object, options: ModelOptions) -> None:
        super().__init__()
        size, self.detach_value = options.hidden_size, options.detach_value

        def vectors(
            words: tuple[str, ...], counts: tuple[str, ...], percents: tuple[str, ...]
        ) -> ColumnVectors:
            kinds = dict.fromkeys(words, view.BUCKETS) | dict.fromkeys(counts, 12)
            return ColumnVectors(
                kinds, dict.fromkeys(counts, 5) | dict.fromkeys(percents, 30), size, options.dropout
            )

        self.states = vectors(view.STATE_WORDS, view.STATE_COUNTS, view.STATE_PERCENTS)
        self.offers = vectors(view.OFFER_WORDS, view.OFFER_COUNTS, view.OFFER_PERCENTS)
        self.score, self.value = (
            nn.Sequential(nn.ReLU(), nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1)) for _ in range(2)
        )

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        states = self.states(batch.states)
        scores = self.score(states[batch.candidates.group] + self.offers(batch.candidates))[:, 0]
        return Scores(
            scores, self.value(states.detach() if self.detach_value else states)[:, 0] if values else None
        )

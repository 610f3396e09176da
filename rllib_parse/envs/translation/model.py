"""The agent's model, which decides when to wait for more of the source and when to emit a translation."""

from torch import nn

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.envs.translation import view
from rllib_parse.nn.interface import Batch, Memory, Model, Scores
from rllib_parse.nn.lookups import ColumnVectors

COUNT_EMBEDDINGS = 12  # The distinct values of a count that have an embedding.
COUNT_SCALE = 5  # Counts and percentages are also fed in as numbers, divided by these.
PERCENT_SCALE = 30


class ReadWriteModel(Model):
    """An MLP that scores each legal action from the sum of the state's embedding and the action's."""

    reads = dict

    def __init__(self, grammar: object, options: ModelOptions) -> None:
        super().__init__()
        self.detach_value = options.detach_value
        self.states = _column_embedding(view.STATE_WORDS, view.STATE_COUNTS, view.STATE_PERCENTS, options)
        self.offers = _column_embedding(view.OFFER_WORDS, view.OFFER_COUNTS, view.OFFER_PERCENTS, options)
        self.score = _scalar_head(options.hidden_size)
        self.value = _scalar_head(options.hidden_size)

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        states = self.states(batch.states)
        candidates = batch.candidates
        scores = self.score(states.index_select(0, candidates.group) + self.offers(candidates))[:, 0]
        if not values:
            return Scores(scores, None)
        return Scores(scores, self.value(states.detach() if self.detach_value else states)[:, 0])


def _column_embedding(
    words: tuple[str, ...], counts: tuple[str, ...], percents: tuple[str, ...], options: ModelOptions
) -> ColumnVectors:
    categorical = dict.fromkeys(words, view.BUCKETS) | dict.fromkeys(counts, COUNT_EMBEDDINGS)
    numeric = dict.fromkeys(counts, COUNT_SCALE) | dict.fromkeys(percents, PERCENT_SCALE)
    return ColumnVectors(categorical, numeric, options.hidden_size, options.dropout)


def _scalar_head(size: int) -> nn.Sequential:
    return nn.Sequential(nn.ReLU(), nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))

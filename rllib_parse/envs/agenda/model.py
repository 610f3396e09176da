"""The agenda environment's policy and value network, which learns the order of the search."""

from torch import nn

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.envs.agenda.agenda import TENTHS
from rllib_parse.envs.agenda.generator import GenerativeModel
from rllib_parse.nn.interface import Batch, Memory, Model, Scores
from rllib_parse.nn.lookups import ColumnVectors


class Distance(Model):
    """Scores each candidate by its log-probability, less a learned estimate of its distance from a parse.

    The estimate starts out the same for all candidates, so the untrained model searches best first.
    """

    reads = GenerativeModel

    def __init__(self, grammar: GenerativeModel, options: ModelOptions) -> None:
        super().__init__()
        size = options.hidden_size
        self.detach_value = options.detach_value
        self.states = ColumnVectors(
            {"spent": 12}, {"read": 20, "spent": 500, "doubt": 100, "last_doubt": 30}, size
        )
        self.offers = ColumnVectors(
            {"behind": 10, "step": 4, "depth": 8}, {"behind": 3, "gap": 50, "fall": 50}, size
        )
        self.distance = nn.Linear(size, 1)
        self.value = nn.Linear(size, 1)
        nn.init.zeros_(self.distance.weight)

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        candidates = batch.candidates
        state_vectors = self.states(batch.states)
        hidden = (state_vectors.index_select(0, candidates.group) + self.offers(candidates)).relu()
        scores = -candidates["gap"] / TENTHS - self.distance(hidden)[:, 0]
        if not values:
            return Scores(scores, None)
        if self.detach_value:
            state_vectors = state_vectors.detach()
        return Scores(scores, self.value(state_vectors.relu())[:, 0])

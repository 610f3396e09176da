"""The learned order of the search: a state's score, less its estimated distance from a good parse."""

from torch import nn

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.envs.agenda.agenda import TENTHS
from rllib_parse.envs.agenda.generator import Generative
from rllib_parse.nn.interface import Batch, Memory, Model, Scores
from rllib_parse.nn.lookups import ColumnVectors


class Distance(Model):
    """Untrained, it searches best first."""

    reads = Generative

    def __init__(self, grammar: Generative, options: ModelOptions) -> None:
        super().__init__()
        size, self.detach_value = options.hidden_size, options.detach_value
        self.states = ColumnVectors(
            {"spent": 12}, {"read": 20, "spent": 500, "doubt": 100, "last_doubt": 30}, size
        )
        self.offers = ColumnVectors(
            {"behind": 10, "step": 4, "depth": 8}, {"behind": 3, "gap": 50, "fall": 50}, size
        )
        self.distance, self.value = nn.Linear(size, 1), nn.Linear(size, 1)
        nn.init.zeros_(self.distance.weight)

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        states, offers = self.states(batch.states), batch.candidates
        scores = (
            -offers["gap"] / TENTHS - self.distance((states[offers.group] + self.offers(offers)).relu())[:, 0]
        )
        return Scores(
            scores,
            self.value((states.detach() if self.detach_value else states).relu())[:, 0] if values else None,
        )

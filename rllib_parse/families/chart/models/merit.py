"""The merit encoder, which has no weight for any symbol, and so plays any grammar."""

import numpy as np
from torch import Tensor, nn

from rllib_parse.core.options import option
from rllib_parse.core.packed import Packed
from rllib_parse.families.chart.grammar.grammar import AnyGrammar, Grammar
from rllib_parse.families.chart.kernels.merits import CHOICE, FEATURES
from rllib_parse.families.chart.models.options import ChartModelOptions
from rllib_parse.families.chart.models.shortlists import shortlists
from rllib_parse.models.interface import Batch, Model, Scores
from rllib_parse.models.memory import Memory
from rllib_parse.models.transfer import Arrays, Preparing

UNLISTED = -1e3  # The score of a candidate that is not on the shortlist.


class MeritOptions(ChartModelOptions):
    hidden_size: int = option(64, "The units of the encoder and of each head.", shapes=True, ge=1, le=8192)

    @property
    def has_cues(self) -> bool:
        return True


class MeritModel(Model, Preparing):
    """A small network chooses among scan and a shortlist, so its work does not grow with the chart."""

    options_class, reads, is_portable = MeritOptions, (Grammar, AnyGrammar), True

    def __init__(self, grammar: Grammar | AnyGrammar, options: MeritOptions) -> None:
        super().__init__()
        size, self.detach_value = options.hidden_size, options.detach_value
        self.grammar = grammar if isinstance(grammar, Grammar) else None
        self.candidate, self.state = nn.Linear(FEATURES, size), nn.Linear(FEATURES, size)
        self.own, self.context, self.output = nn.Linear(size, size), nn.Linear(size, size), nn.Linear(size, 1)
        self.scan = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))
        self.value_head = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        tables, first = shortlists(observations, self.grammar), observations.candidates.offsets
        choices = tables[..., CHOICE].astype(np.int64)
        states, ranks = np.nonzero(choices[:, 1:] >= 0)
        return {
            "states": tables[:, 0, :FEATURES].copy(),
            "scans": np.where(choices[:, 0] < 0, first[-1], first[:-1]),  # Past the last, if there is none.
            "listed": tables[states, ranks + 1, :FEATURES],
            "state_of": states.copy(),
            "rows": first[states] + choices[states, ranks + 1],
        }

    def listed_vectors(self, batch: Batch, inputs: dict[str, Tensor]) -> Tensor:
        return self.candidate(inputs["listed"])

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        inputs = self.prepared(batch)
        listed, state_of = self.listed_vectors(batch, inputs).relu(), inputs["state_of"]
        states = self.state(inputs["states"]).index_add(0, state_of, listed, alpha=0.25).relu()
        hidden = (self.own(listed) + self.context(states).index_select(0, state_of)).relu()
        scores = listed.new_full((len(batch.candidates) + 1,), UNLISTED)
        scores = scores.index_put((inputs["scans"],), self.scan(states)[:, 0])
        scores = scores.index_put((inputs["rows"],), self.output(hidden)[:, 0])[:-1]
        kept = states.detach() if self.detach_value else states
        return Scores(scores, self.value_head(kept)[:, 0] if values else None)

"""A manager that chooses constituents, and a worker that builds them from ordinary actions."""

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.packed import Packed
from rllib_parse.envs.chart.encoders.boundary import BoundaryEncoder, BoundaryOptions, CategoryWeights
from rllib_parse.envs.chart.features.goals import BEGINS, LOOKS_AHEAD, RELATIONS, goal_inputs
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.hindsight import WASTED_EDGE
from rllib_parse.envs.chart.kernels.views import host_views
from rllib_parse.nn.fused import score_terms
from rllib_parse.nn.groups import group_max
from rllib_parse.nn.interface import Batch, GoalModel, Memory, Scores, Term
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.scorer import CandidateScorer
from rllib_parse.nn.transfer import Arrays, Preparing


class Hierarchy(CandidateScorer, GoalModel, Preparing):
    """Both read one boundary encoder, and see the goal. The manager scores the actions that begin a
    constituent or give a goal up, and the worker the rest. One softmax over all decides who acts."""

    options_class, reads, is_portable = BoundaryOptions, Grammar, True

    def __init__(self, grammar: Grammar, options: BoundaryOptions) -> None:
        super().__init__(BoundaryEncoder(grammar, options), options)
        self.grammar, size = grammar, options.hidden_size
        self.goals = CategoryWeights(grammar, 2, size, scale=0.1)
        self.relations = weights(RELATIONS, size, scale=0.1)
        self.manager = nn.Linear(size, 1)

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        _, edges, views, candidates = host_views(observations)
        found = goal_inputs(self.grammar.tables, edges, views, candidates)
        return dict(zip(("goals", "roles", "given_up", "relations"), found, strict=True))

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        inputs, (states, terms) = self.prepared(batch), self.encode(batch, memory)
        built, awaited = (
            rows.index_select(0, one) for rows, one in zip(self.goals(), inputs["goals"], strict=True)
        )
        terms += [Term(built + awaited, batch.candidates.group), Term(self.relations, inputs["relations"])]
        worker, manager = (
            score_terms(terms, head.weight[0]) + head.bias for head in (self.output, self.manager)
        )
        is_managed = (inputs["roles"] == BEGINS) | (inputs["given_up"] > 0)
        return Scores(torch.where(is_managed, manager, worker), self.value_of(states) if values else None)

    def goal_costs(self, batch: Batch, costs: Tensor) -> Tensor:
        """Of the free actions, only those that give up the fewest goals stay free, and looking ahead."""
        inputs, is_free = self.prepared(batch), costs == 0
        given_up = inputs["given_up"].float()
        counted = torch.where(is_free & (inputs["roles"] != LOOKS_AHEAD), given_up, torch.inf)
        fewest = -group_max(-counted, batch.candidates).index_select(0, batch.candidates.group)
        return torch.where(is_free & (given_up > fewest), WASTED_EDGE, costs)

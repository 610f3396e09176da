"""A hierarchical policy: a manager chooses constituents, and a worker builds them from ordinary actions."""

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.packed import Packed
from rllib_parse.envs.chart.encoders.boundary import BoundaryEncoder, BoundaryOptions, CategoryWeights
from rllib_parse.envs.chart.features.goals import BEGINS, LOOKS_AHEAD, RELATIONS, goal_inputs
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.hindsight import WASTED_EDGE_COST
from rllib_parse.envs.chart.kernels.views import host_views
from rllib_parse.nn.fused import score_terms
from rllib_parse.nn.groups import group_max
from rllib_parse.nn.interface import Batch, GoalModel, Memory, Scores, Term
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.scorer import CandidateScorer
from rllib_parse.nn.transfer import Arrays, Preparing


class Hierarchy(CandidateScorer, GoalModel, Preparing):
    """Two heads over one boundary encoder, which both see the top goal of `features.goals`.

    The manager scores the actions that begin a constituent or give a goal up, and the worker scores the rest.
    One softmax over all the actions decides which of them acts.
    """

    options_class = BoundaryOptions
    reads = Grammar
    is_portable = True

    def __init__(self, grammar: Grammar, options: BoundaryOptions) -> None:
        super().__init__(BoundaryEncoder(grammar, options), options)
        size = options.hidden_size
        self.grammar = grammar
        self.goals = CategoryWeights(grammar, 2, size, scale=0.1)
        self.relations = weights(RELATIONS, size, scale=0.1)
        self.manager = nn.Linear(size, 1)  # The worker is the scorer's `output`.

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        goals, roles, given_up, relations = goal_inputs(self.grammar.tables, host_views(observations))
        return {"goals": goals, "roles": roles, "given_up": given_up, "relations": relations}

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        inputs = self.prepared(batch)
        states, terms = self.encode(batch, memory)
        goal, awaited = (
            table.index_select(0, categories)
            for table, categories in zip(self.goals(), inputs["goals"], strict=True)
        )
        terms += [Term(goal + awaited, batch.candidates.group), Term(self.relations, inputs["relations"])]
        worker = score_terms(terms, self.output.weight[0]) + self.output.bias
        manager = score_terms(terms, self.manager.weight[0]) + self.manager.bias
        is_managed = (inputs["roles"] == BEGINS) | (inputs["given_up"] > 0)
        return Scores(torch.where(is_managed, manager, worker), self.value_of(states) if values else None)

    def goal_costs(self, batch: Batch, costs: Tensor) -> Tensor:
        """Returns `costs` [candidates], with a charge for free actions that give up more goals than needed.

        Looking ahead gives up no goal, so it stays free, but it does not count towards the minimum.
        """
        inputs = self.prepared(batch)
        is_free = costs == 0
        given_up = inputs["given_up"].float()
        counted = torch.where(is_free & (inputs["roles"] != LOOKS_AHEAD), given_up, torch.inf)
        fewest = -group_max(-counted, batch.candidates).index_select(0, batch.candidates.group)
        return torch.where(is_free & (given_up > fewest), WASTED_EDGE_COST, costs)

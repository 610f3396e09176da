"""The part of an agent that lets it compose its actions, for `--actions generate`.

The proposer learns to predict which pairs of an edge and a rule, or of two edges, are licensed. In training
its labels are the candidates. At test the agent has none, and its model scores what the proposer offers.
"""

from typing import ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.protocol import PackedEnv, Player
from rllib_parse.envs.chart.composing_player import ComposingPlayer
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels import proposals
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    host_views,
)
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.nn.interface import Batch, Model
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.proposing import ActionProposer
from rllib_parse.nn.transfer import Tensors, host_batch, upload
from rllib_parse.utils.errors import InputError

SYMBOL_SIZE = 64
GAIN = 100.0  # Each of the few weights of a logit would otherwise take Adam thousands of steps to learn.
INITIAL_LOGIT = -4.0  # About one action in 700 is licensed, so an untrained proposer offers none.
STATES_PER_LOSS = 8  # A state has an action for every rule, so a few give a minibatch enough labels.


class ChartProposer(ActionProposer):
    """Predicts whether an action is licensed, from its two symbols and from where its edges lie.

    An edge's symbol and a rule's children share their embeddings, so that a match is one weight to learn.
    """

    # With nothing left to offer, the agent would try to scan for ever.
    env_keywords: ClassVar = {"refusal_limit": 100}

    def __init__(self, grammar: Grammar) -> None:
        super().__init__()
        self.grammar = grammar
        # Words are quoted, since a tag such as the comma's has the same spelling as its word.
        symbol_names = (*grammar.categories, *map(repr, grammar.words), "<unknown>")
        self.symbols = weights(len(symbol_names), SYMBOL_SIZE, scale=1)
        self.symbol_axes = {"symbols": (0, symbol_names)}
        self.match_weight = nn.Parameter(torch.zeros(1))
        self.situation_weights = nn.Parameter(torch.zeros(proposals.SITUATIONS))

    def forward(self, features: np.ndarray) -> Tensor:
        """Returns the log-odds [actions] that each is licensed, from their `action_features`."""
        return self._logits(upload(self._indices(features), self.symbols.device))

    def _indices(self, features: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the distinct child symbols, and each action's pair of symbols and its situation."""
        child_symbols = features[:, proposals.CHILD_SYMBOL]
        is_present = np.bincount(child_symbols) > 0
        child_rows = (is_present.cumsum() - 1)[child_symbols]
        return {
            "children": np.flatnonzero(is_present),
            "pairs": child_rows * len(self.symbols) + features[:, proposals.WANTED_SYMBOL],
            "situations": features[:, proposals.SITUATION],
        }

    def _logits(self, indices: Tensors) -> Tensor:
        directions = functional.normalize(self.symbols)
        similarities = directions.index_select(0, indices["children"]) @ directions.T
        # Near -1 for unrelated symbols, and 1 for a match, so that both kinds of label raise its weight.
        matches = 2 * similarities.flatten().index_select(0, indices["pairs"]) - 1
        situation_terms = self.situation_weights.index_select(0, indices["situations"])
        return INITIAL_LOGIT + GAIN * (self.match_weight * matches + situation_terms)

    def loss(self, batch: Batch) -> Tensor:
        """Returns the logistic loss of the actions with the latest edge, as a mean over a few states."""
        _, edges, views, candidates = host_views(host_batch(batch))
        views = views[views[:, EDGES_TO] > views[:, EDGES_FROM]]
        labelled = [
            proposals.labelled_actions(
                self.grammar.tables,
                edges[view[EDGES_FROM] : view[EDGES_TO]],
                candidates[view[CANDIDATES_FROM] : view[CANDIDATES_TO]],
            )
            for view in views[torch.randperm(len(views))[:STATES_PER_LOSS].numpy()]
        ]
        if not labelled:
            return 0 * self.match_weight.sum()
        features, is_licensed = map(np.concatenate, zip(*labelled, strict=True))
        inputs = upload(
            self._indices(features) | {"targets": is_licensed.astype(np.float32)}, self.symbols.device
        )
        summed_loss = functional.binary_cross_entropy_with_logits(
            self._logits(inputs), inputs["targets"], reduction="sum"
        )
        return summed_loss / len(labelled)

    def check_rules(self, rules: dict[str, object]) -> None:
        if rules.get("reading", "free") != "free":
            raise InputError("--actions generate needs --reading free")

    def player(self, model: Model, env: PackedEnv) -> Player:
        return ComposingPlayer(self, model, cast(PackedChartEnv, env))

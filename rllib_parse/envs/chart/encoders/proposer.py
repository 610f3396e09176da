"""The part of an agent that lets it compose its actions, for `--actions generate`.

The proposer learns to predict which pairs of an edge and a rule, or of two edges, are licensed. In training
its labels are the candidates. At test the agent has none, and its model scores what the proposer offers.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.protocol import PackedEnv, Player
from rllib_parse.core.references import best_choices
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels import proposals
from rllib_parse.envs.chart.kernels.chart import CANDIDATE_WIDTH, write_scan
from rllib_parse.envs.chart.kernels.composing import composed_actions, composed_choices
from rllib_parse.envs.chart.kernels.edges import CANDIDATE_COLUMNS
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    host_views,
)
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.nn.interface import Batch, Memory, Model
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.proposing import ActionProposer
from rllib_parse.nn.transfer import download, host_batch, upload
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
        child_symbols = features[:, proposals.CHILD_SYMBOL]
        is_present = np.bincount(child_symbols) > 0
        child_rows = (is_present.cumsum() - 1)[child_symbols]
        arrays = {
            "children": np.flatnonzero(is_present),
            "pairs": child_rows * len(self.symbols) + features[:, proposals.WANTED_SYMBOL],
            "situations": features[:, proposals.SITUATION],
        }
        indices = upload(arrays, self.symbols.device)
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
        targets = upload({"targets": is_licensed.astype(np.float32)}, self.symbols.device)["targets"]
        summed_loss = functional.binary_cross_entropy_with_logits(self(features), targets, reduction="sum")
        return summed_loss / len(labelled)

    def check_rules(self, rules: dict[str, object]) -> None:
        if rules.get("reading", "free") != "free":
            raise InputError("--actions generate needs --reading free")

    def player(self, model: Model, env: PackedEnv) -> Player:
        return ComposingPlayer(self, model, cast(PackedChartEnv, env))


@dataclass
class _Agenda:
    """What the agent remembers of one episode: the actions that it has proposed, and has yet to try."""

    actions: np.ndarray = field(default_factory=lambda: np.empty((0, CANDIDATE_WIDTH), np.int32))
    edge_count: int = 0  # Of the chart, when it last looked.


class ComposingPlayer:
    """Plays one batch of episodes greedily from their start, and reads only their words and edges."""

    def __init__(self, proposer: ChartProposer, model: Model, env: PackedChartEnv) -> None:
        self.proposer = proposer
        self.model = model
        self.env = env
        self.agendas: dict[int, _Agenda] = defaultdict(_Agenda)
        self.memory: Memory | None = None

    def __call__(self, slots: np.ndarray) -> np.ndarray:
        observations = self.env.observe(slots)
        actions = self.compose(slots, observations.sequences, observations.states)
        return composed_choices(self.env.pool, slots, actions)

    def compose(
        self, slots: np.ndarray, sequences: dict[str, Rows[np.ndarray]], states: Rows[np.ndarray]
    ) -> np.ndarray:
        """Returns an action `(kind, edge, other)` for each slot, from an observation with no candidates."""
        agendas = [self.agendas[slot] for slot in slots.tolist()]
        self._propose(agendas, np.split(sequences["edges"].values, sequences["edges"].offsets[1:-1]))
        offers = list(map(self._offer, agendas, states["words"], states["end_seen"]))
        candidates = Rows(
            np.concatenate(offers), offsets_of(np.array([*map(len, offers)])), CANDIDATE_COLUMNS
        )

        self.memory = self.memory or Memory(slots.max() + 1)
        self.memory.slots = torch.from_numpy(slots)
        scores, _ = self.model.infer(Packed(sequences, states, candidates), self.memory)
        chosen = candidates.values[candidates.offsets[:-1] + best_choices(scores, candidates)]
        # Each action is tried once. A refusal leaves the chart as it was, so it would be chosen again.
        for agenda, action in zip(agendas, chosen, strict=True):
            agenda.actions = agenda.actions[(agenda.actions != action).any(1)]
        return composed_actions(chosen)

    @torch.no_grad()
    def _propose(self, agendas: list[_Agenda], charts: list[np.ndarray]) -> None:
        """Adds the likely actions with each chart's new edge, and drops those for edges that it has."""
        tables = self.proposer.grammar.tables
        grown = [
            (agenda, edges, proposals.actions_with_latest_edge(tables, edges))
            for agenda, edges in zip(agendas, charts, strict=True)
            if len(edges) > agenda.edge_count
        ]
        if not grown:
            return
        features = [proposals.action_features(tables, edges, actions) for _, edges, actions in grown]
        [logits] = download([self.proposer(np.concatenate(features))])
        likely_by_chart = np.split(logits > 0, np.cumsum([*map(len, features)])[:-1])
        for (agenda, edges, actions), is_likely in zip(grown, likely_by_chart, strict=True):
            proposed = np.concatenate([agenda.actions, actions[is_likely]])
            is_built = np.isin(proposals.edge_keys(tables, proposed), proposals.edge_keys(tables, edges))
            agenda.actions, agenda.edge_count = proposed[~is_built], len(edges)

    def _offer(self, agenda: _Agenda, words_read: int, end_seen: int) -> np.ndarray:
        """Returns the rows for the model to score: scan, and the oldest action for each proposed edge."""
        keys = proposals.edge_keys(self.proposer.grammar.tables, agenda.actions)
        actions = agenda.actions[np.sort(np.unique(keys, return_index=True)[1])]
        if end_seen and len(actions):
            return actions
        scan = np.empty((1, CANDIDATE_WIDTH), np.int32)
        write_scan(scan[0], words_read)
        return np.concatenate([scan, actions])

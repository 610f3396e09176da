"""Plays with no candidates: a proposer offers actions, and a model chooses among them."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import torch

from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.references import best_choices
from rllib_parse.envs.chart.kernels import proposals
from rllib_parse.envs.chart.kernels.chart import CANDIDATE_WIDTH, write_scan
from rllib_parse.envs.chart.kernels.composing import composed_actions, composed_choices
from rllib_parse.envs.chart.kernels.edges import CANDIDATE_COLUMNS
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.nn.interface import Memory, Model
from rllib_parse.nn.proposing import ActionProposer
from rllib_parse.nn.transfer import download


@dataclass
class _Agenda:
    """What the agent remembers of one episode: the actions that it has proposed, and has yet to try."""

    actions: np.ndarray = field(default_factory=lambda: np.empty((0, CANDIDATE_WIDTH), np.int32))
    edge_count: int = 0  # Of the chart, when it last looked.


class ComposingPlayer:
    """Plays one batch of episodes greedily from their start, and reads only their words and edges."""

    def __init__(self, proposer: ActionProposer, model: Model, env: PackedChartEnv) -> None:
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
        tables = self.env.grammar.tables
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
        keys = proposals.edge_keys(self.env.grammar.tables, agenda.actions)
        actions = agenda.actions[np.sort(np.unique(keys, return_index=True)[1])]
        if end_seen and len(actions):
            return actions
        scan = np.empty((1, CANDIDATE_WIDTH), np.int32)
        write_scan(scan[0], words_read)
        return np.concatenate([scan, actions])

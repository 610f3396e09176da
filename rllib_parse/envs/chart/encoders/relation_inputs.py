"""The input layer of a `ChartEncoder` that has no weight for any symbol, and so plays generated grammars."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.packed import Packed, offsets_of
from rllib_parse.envs.chart.encoders.lattice import TABLE_WIDTH, LatticeNetwork
from rllib_parse.envs.chart.features.batch_grammars import grammars_of
from rllib_parse.envs.chart.features.lattice_layout import build_lattices
from rllib_parse.envs.chart.features.lattice_lookups import (
    POSITION_LOOKUPS,
    POSITION_VALUES,
    TABLE_LOOKUPS,
    candidate_lookups,
)
from rllib_parse.envs.chart.grammar.grammar import AnyGrammar, Grammar
from rllib_parse.envs.chart.kernels.views import host_views
from rllib_parse.nn.interface import Batch, Memory, Term
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.sparse import sum_rows
from rllib_parse.nn.transfer import Arrays, Preparing, derived, host_batch, upload
from rllib_parse.utils.errors import InputError

MAX_CATEGORIES = 100  # The work for a sentence grows with the cube of their number.
EDGE_LOOKUPS = 3


class RelationInputs(Preparing):
    """Inputs that are learned from the rules, with no hand-made cues.

    An edge is its dot and its span. A candidate is its place in the chart, and a few rows of the table that
    `LatticeNetwork` computes for the sentence. That is computed once, when the end of the sentence is seen.
    """

    def __init__(self, grammar: Grammar | AnyGrammar, edge_size: int, candidate_size: int) -> None:
        super().__init__()
        self.grammar = grammar if isinstance(grammar, Grammar) else None
        if self.grammar and len(self.grammar.categories) > MAX_CATEGORIES:
            raise InputError(
                f"--inputs relations takes {MAX_CATEGORIES} categories at most, and this grammar has "
                f"{len(self.grammar.categories):,}"
            )
        self.lattice = LatticeNetwork()
        self.edge_positions = weights(EDGE_LOOKUPS * POSITION_VALUES, edge_size)
        self.candidate_positions = weights(POSITION_LOOKUPS * POSITION_VALUES, candidate_size)
        self.first_layer = nn.Linear(TABLE_LOOKUPS * TABLE_WIDTH, candidate_size)
        self.second_layer = nn.Linear(candidate_size, candidate_size)

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """Returns the rows that the edges and the candidates look up."""
        edges = observations.sequences["edges"]
        edge_positions = np.stack([edges["dot"], edges["start"], edges["end"] - edges["start"]], 1)
        table_rows, positions = candidate_lookups(
            host_views(observations), grammars_of(observations, self.grammar)
        )
        return {
            "edges": _embedding_rows(edge_positions.clip(max=POSITION_VALUES - 1)),
            "positions": _embedding_rows(positions),
            "table_rows": table_rows,
            "episodes": observations.states.group[observations.candidates.group],
        }

    def edge_vectors(self, batch: Batch, rows: Tensor | None = None) -> Tensor:
        """Returns a vector for each of the batch's edges, or for those in `rows`."""
        index = self.prepared(batch)["edges"]
        return sum_rows(self.edge_positions, index if rows is None else index.index_select(0, rows))

    def candidate_terms(self, batch: Batch, memory: Memory | None = None) -> list[Term]:
        """Returns one term, which has each candidate's vector."""
        inputs = self.prepared(batch)
        tables, first_rows = self._tables(batch, memory)
        rows = inputs["table_rows"]
        rows = torch.where(rows < 0, 0, rows + first_rows.index_select(0, inputs["episodes"])[:, None])
        hidden = self.first_layer(tables.index_select(0, rows.flatten()).view(len(rows), -1))
        hidden = hidden + sum_rows(self.candidate_positions, inputs["positions"])
        return [Term(hidden + self.second_layer(hidden.relu()), torch.arange(len(rows), device=rows.device))]

    def _tables(self, batch: Batch, memory: Memory | None) -> tuple[Tensor, Tensor]:
        """Returns the episodes' tables [any, width], after a row of zeros, and each one's first row."""
        if not memory:
            plan = derived(batch, (self.input_key, "lattices"), self._plan)
            tables = self.lattice(plan["lattices"]) if "lattices" in plan else self._zero_row[None][:0]
            return functional.pad(tables, (0, 0, 1, 0)), plan["first_rows"]
        plan = upload(self._plan(host_batch(batch), memory), self._zero_row.device)
        tables = memory.rows("lattices", 0, self._zero_row).flatten(0, 1)
        if "lattices" in plan:
            tables.index_copy_(0, plan["new_rows"], self.lattice(plan["lattices"]))
        return tables, plan["first_rows"]

    def _plan(self, observations: Packed[np.ndarray], memory: Memory | None = None) -> Arrays:
        """Does the host's part of `_tables`. With `memory`, it lays out only the lattices that that lacks."""
        last_states = observations.states.offsets[1:] - 1
        end_seen = observations.states["end_seen"][last_states]
        is_new = end_seen > (memory.advance("end_seen", end_seen) if memory else 0)
        plan, sizes = {}, np.zeros(len(last_states), np.int64)
        if is_new.any():
            grammars = grammars_of(observations, self.grammar)
            lattices = build_lattices(host_views(observations), grammars, last_states[is_new])
            plan["lattices"], sizes[is_new] = lattices._asdict(), lattices.table_sizes
        starts = offsets_of(sizes)[:-1]
        if not memory:
            return plan | {"first_rows": 1 + starts}
        # No slot writes to its first row, so that of slot 0 stays zero.
        rows_per_slot = memory.rows("lattices", 1 + sizes.max(), self._zero_row).shape[1]
        first_rows = 1 + memory.slots.numpy() * rows_per_slot
        new_rows = (first_rows - starts).repeat(sizes) + np.arange(sizes.sum())
        return plan | {"first_rows": first_rows, "new_rows": new_rows}

    @property
    def _zero_row(self) -> Tensor:
        return self.edge_positions.new_zeros(TABLE_WIDTH)


def _embedding_rows(values: np.ndarray) -> np.ndarray:
    """Returns the rows of `values` [any, columns] in a table that has `POSITION_VALUES` for each column."""
    return values + POSITION_VALUES * np.arange(values.shape[1])

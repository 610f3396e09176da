"""The boundary encoder: the chart at each boundary between words, and cues for each candidate."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.corpora.normalise import bare_category
from rllib_parse.errors import InputError
from rllib_parse.models.cue_inputs import dotted_symbols, lexicon_vectors, state_views
from rllib_parse.models.encoder import Batch, Encoder, Encoding, Memory
from rllib_parse.models.features import Inputs, Term, weights, with_zero_row
from rllib_parse.models.options import ModelOptions
from rllib_parse.parsing.boundary_cues import BOUNDARY_CUES, CUE_SIZES, boundary_cues, boundary_marks
from rllib_parse.parsing.cues import corner_tables
from rllib_parse.parsing.grammar import Grammar
from rllib_parse.parsing.lookahead import word_roles

LAYERS = 2  # Each lets a boundary see one further on both sides.


class CategoryWeights(nn.Module):
    """[groups, categories, width]. NP-SBJ is NP and a difference, so that rare labels start out sensible."""

    bare_of: Tensor

    def __init__(self, grammar: Grammar, groups: int, width: int, scale: float) -> None:
        super().__init__()
        names, bare_of = np.unique([bare_category(name) for name in grammar.categories], return_inverse=True)
        self.register_buffer("bare_of", torch.from_numpy(bare_of), persistent=False)
        self.bare = weights(groups, len(names), width, scale=scale)
        self.own = weights(groups, len(bare_of), width, scale=0)
        self.symbol_axes = {"bare": (1, tuple(names.tolist())), "own": (1, grammar.categories)}

    def forward(self) -> Tensor:
        return self.own + self.bare.index_select(1, self.bare_of)


class BoundaryEncoder(Encoder):
    """A candidate is its rule around the dot, the boundaries at its two ends, and its cues.

    A word is only the tags that it can take, and no rule has weights of its own. So nothing tells a word
    or a rule that training never saw from one that it did.
    """

    first_value: Tensor

    def __init__(self, grammar: Grammar, options: ModelOptions) -> None:
        super().__init__(grammar, options)
        if options.inputs != "cues":
            raise InputError("the boundary encoder has inputs of its own: leave out --inputs")
        size, self.grammar, self.dropout = options.hidden_size, grammar, options.dropout
        self.state_size = 2 * size
        self.corners, self.roles = corner_tables(grammar)[0], word_roles(grammar)
        self.kept = np.array([group not in options.without_cues for group, _ in BOUNDARY_CUES.values()])
        self.looks_ahead = "lookahead" not in options.without_cues
        self.forms = Inputs(grammar, dotted_symbols(grammar), lexicon_vectors(grammar))
        self.symbols = CategoryWeights(grammar, self.forms.slot_count, size, scale=0.1)
        self.marks = CategoryWeights(grammar, 4, size, scale=0.1)
        self.tags = CategoryWeights(grammar, 2, size, scale=0.3)
        self.places = weights(
            4, size, scale=0.3
        )  # The first boundary, an inner one, and the last by `end_seen`.
        self.layers = nn.ModuleList(nn.Linear(3 * size, size) for _ in range(LAYERS))
        self.ends = nn.Linear(size, 2 * size, bias=False)
        self.register_buffer("first_value", torch.tensor(CUE_SIZES.cumsum() - CUE_SIZES), persistent=False)
        self.cue_hidden = weights(int(CUE_SIZES.sum()), 2 * size, scale=0.25)
        self.cue_output = weights(2 * size, size, scale=0.1)

    def forward(self, batch: Batch, memory: Memory | None = None) -> Encoding:
        candidates, counts = batch.candidates, batch.states["words"] + 1
        first = counts.cumsum(0) - counts
        state = torch.repeat_interleave(counts)
        words, edges, views, rows = state_views(batch)
        boundaries = self._boundaries(batch, state, first, boundary_marks(self.grammar.tables, edges, views))
        mean = boundaries.new_zeros(len(counts), boundaries.shape[1]).index_add(0, state, boundaries)
        states = torch.cat([mean / counts[:, None], boundaries.index_select(0, first + counts - 1)], 1)

        found = boundary_cues(
            self.grammar.tables,
            self.corners,
            self.roles,
            self.kept,
            self.looks_ahead,
            words,
            edges,
            views,
            rows,
        )
        cues, index = (torch.from_numpy(array).to(first.device) for array in found)
        one_hot = states.new_zeros(len(cues), len(self.cue_hidden)).scatter_(1, cues + self.first_value, 1.0)
        at_start, at_end = self.ends(self._dropped(boundaries)).chunk(2, 1)
        origin = first.index_select(0, candidates.group)
        form = self.forms.form_term(self.forms.forms(candidates.values), self.symbols())
        terms = [
            Term((one_hot @ self.cue_hidden).relu() @ self.cue_output, index),
            Term(self._dropped(form.rows), form.index),
            Term(at_start, origin + candidates["start"]),
            Term(at_end, origin + candidates["end"]),
        ]
        return Encoding(self._dropped(states), terms)

    def _boundaries(self, batch: Batch, state: Tensor, first: Tensor, marks: np.ndarray) -> Tensor:
        """[boundaries of all states, size]. `state` says whose each is, and `first` where a state's begin."""
        words, rows = batch.sequences["words"], torch.arange(len(state), device=state.device)
        place = rows - first[state]
        is_first, is_last = place == 0, place == batch.states["words"][state]
        tags = self.forms.word_vectors.index_select(0, words["symbol"] - self.forms.category_count)
        as_before, as_after = tags / tags.sum(1, keepdim=True).clamp(min=1).sqrt() @ self.tags()
        word = words.offsets[batch.states.group][state] + place
        hidden = (
            torch.from_numpy(marks).to(state.device).flatten(1) @ self.marks().flatten(0, 1)
            + with_zero_row(as_before).index_select(0, torch.where(is_first, len(words), word - 1))
            + with_zero_row(as_after).index_select(0, torch.where(is_last, len(words), word))
            + self.places.index_select(
                0, torch.where(is_last, 2 + batch.states["end_seen"][state], ~is_first)
            )
        )
        for layer in self.layers:
            padded = functional.pad(self._dropped(hidden), (0, 0, 1, 1))
            window = [padded[:-2] * ~is_first[:, None], padded[1:-1], padded[2:] * ~is_last[:, None]]
            hidden = hidden + layer(torch.cat(window, 1)).relu()
        return hidden

    def _dropped(self, values: Tensor) -> Tensor:
        return functional.dropout(values, self.dropout, self.training)

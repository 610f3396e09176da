"""The boundary encoder: the chart at each boundary between words, and cues for each candidate."""

from functools import cached_property
from typing import Literal, cast, get_args

import numpy as np
import torch
from pydantic import field_validator
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.options import option
from rllib_parse.core.packed import Packed, offsets_of
from rllib_parse.data.treebank_transforms import bare_category
from rllib_parse.envs.chart.encoders.encoder import GrammarEncoder
from rllib_parse.envs.chart.encoders.inputs import Inputs, dotted_symbols, lexicon_vectors
from rllib_parse.envs.chart.encoders.options import ChartModelOptions
from rllib_parse.envs.chart.encoders.peers import Peers
from rllib_parse.envs.chart.features import boundary_inputs
from rllib_parse.envs.chart.features.boundary_cues import BOUNDARY_CUES, CUE_SIZES, boundary_cues
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.cues import corner_tables
from rllib_parse.envs.chart.kernels.lookahead import word_roles
from rllib_parse.envs.chart.kernels.views import host_views
from rllib_parse.nn.fused import array_of, dense_arrays, is_compiled
from rllib_parse.nn.interface import ArrayEncoding, Batch, Encoding, Memory, Term
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.sparse import sparse_arrays, sparse_product
from rllib_parse.nn.transfer import Arrays, Preparing

CueGroup = Literal["wanted", "lookahead", "known"]
CUE_GROUPS = get_args(CueGroup)
FIRST_VALUE = CUE_SIZES.cumsum() - CUE_SIZES
LAYERS = 2  # Each lets a boundary see one further on both sides.
LENGTHS = 16  # Any more words read count as the last of these.


class BoundaryOptions(ChartModelOptions):
    hidden_size: int = option(48, "The units of the encoder and of each head.", shapes=True, ge=1, le=8192)
    without_cues: tuple[CueGroup, ...] = option(
        (), "A group of cues to leave out: wanted, lookahead or known. Repeat for several."
    )
    rule_dropout: float = option(
        0.0, "The share of rules whose symbols are hidden while learning.", ge=0, lt=1
    )
    peers: bool = option(
        False,
        "Let the candidates exchange messages, and tell the state how many words are read.",
        shapes=True,
    )
    # No flag: a stored model may have the weights for that count without `peers`, or lack them with it.
    stored_word_count: bool | None = option(None, "", shapes=True)

    @field_validator("without_cues", mode="before")
    @classmethod
    def _one_group(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else value

    @property
    def has_cues(self) -> bool:
        return set(self.without_cues) != set(CUE_GROUPS)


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

    def rows(self) -> np.ndarray:
        """[groups * categories, width], with no gradient."""
        summed = array_of(self.bare).take(self.bare_of.numpy(), 1)
        summed += array_of(self.own)
        return summed.reshape(-1, summed.shape[2])


def _sparse(vectors: np.ndarray) -> tuple[np.ndarray, ...]:
    """The offsets by row, the columns and the values of what is not zero."""
    rows, columns = vectors.nonzero()
    return offsets_of(np.count_nonzero(vectors, 1)), columns.copy(), vectors[rows, columns].astype(np.float32)


class BoundaryEncoder(GrammarEncoder, Preparing):
    """A candidate is its rule around the dot, the boundaries at its two ends, and its cues.

    A word is only the tags that it can take, and no rule has weights of its own. So nothing tells a word
    or a rule that training never saw from one that it did.
    """

    options_class, is_portable = BoundaryOptions, True

    def __init__(self, grammar: Grammar, options: BoundaryOptions) -> None:
        super().__init__(grammar, options)
        size, self.grammar, self.dropout = options.hidden_size, grammar, options.dropout
        self.state_size, self.rule_dropout = 2 * size, options.rule_dropout
        self.corners, self.roles = corner_tables(grammar)[0], word_roles(grammar)
        self.kept = np.array([group not in options.without_cues for group, _ in BOUNDARY_CUES.values()])
        self.looks_ahead = "lookahead" not in options.without_cues
        self.forms = Inputs(grammar, dotted_symbols(grammar), lexicon_vectors(grammar))
        self.form_symbols = self.forms.form_symbols.numpy()
        self.symbols = CategoryWeights(grammar, self.forms.place_count, size, scale=0.1)
        self.marks = CategoryWeights(grammar, 4, size, scale=0.1)
        self.tags = CategoryWeights(grammar, 2, size, scale=0.3)
        # The first boundary, an inner one, and the last by `end_seen`.
        self.places = weights(4, size, scale=0.3)
        self.layers = cast(list[nn.Linear], nn.ModuleList(nn.Linear(3 * size, size) for _ in range(LAYERS)))
        self.ends = nn.Linear(size, 2 * size, bias=False)
        self.cue_hidden = weights(int(CUE_SIZES.sum()), 2 * size, scale=0.25)
        self.cue_output = weights(2 * size, size, scale=0.1)
        self.peers = Peers(size) if options.peers else None
        counts_words = options.peers if options.stored_word_count is None else options.stored_word_count
        # Each word read adds a row, so that a length that training seldom met is like the one before.
        self.lengths = weights(LENGTHS, 2 * size, scale=0) if counts_words else None

    @cached_property
    def _word_vectors(self) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """On the host: as they are, for a rule's symbols, and scaled, for the words read."""
        vectors = self.forms.word_vectors.float().cpu().numpy()
        return vectors, _sparse(vectors / np.sqrt(vectors.sum(1, keepdims=True).clip(min=1)))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:  # type: ignore[override]
        # Runners load weights at every round, and those hold the same vectors each time.
        own, given = self.forms.word_vectors, state.get(f"{prefix}forms.word_vectors")
        if given is not None and not torch.equal(own, given.to(own.device)):
            vars(self).pop("_word_vectors", None)
        super()._load_from_state_dict(state, prefix, *rest)

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        tables, (vectors, tags) = self.grammar.tables, self._word_vectors
        words, edges, views, rows = host_views(observations)
        cues, cue_index = boundary_cues(
            tables, self.corners, self.roles, self.kept, self.looks_ahead, words, edges, views, rows
        )
        windows, summaries = boundary_inputs.neighbour_entries(views)
        forms, (form_index, starts, ends) = boundary_inputs.candidate_places(tables, views, rows)
        return {
            "boundaries": boundary_inputs.boundary_entries(tables, tags, words, edges, views),
            "boundary_count": len(summaries) - len(views),
            "windows": windows,
            "summaries": summaries,
            "cues": boundary_inputs.cue_entries(cues, FIRST_VALUE),
            "cue_count": len(cues),
            "cue_index": cue_index,
            "forms": boundary_inputs.form_entries(forms, self.form_symbols, vectors),
            "form_count": len(forms),
            "form_index": form_index,
            "starts": starts,
            "ends": ends,
            "lengths": np.minimum(observations.states["words"], LENGTHS - 1, dtype=np.int64),
            "peers": self.peers and self.peers.plan(tables, views, rows, cue_index > 0),
        }

    def forward(self, batch: Batch, memory: Memory | None = None) -> Encoding:
        inputs, state_count = self.prepared(batch), len(batch.states)
        boundaries = self._boundaries(inputs)
        states = sparse_product(inputs["summaries"], boundaries, 2 * state_count).view(state_count, -1)
        dropped = self._dropped(boundaries)
        at_start, at_end = (dropped @ half.T for half in self.ends.weight.chunk(2))
        cues = sparse_product(inputs["cues"], self.cue_hidden, inputs["cue_count"])
        forms = sparse_product(inputs["forms"], self.symbols().flatten(0, 1), inputs["form_count"])
        forms = self._disguised(forms)
        terms = [
            Term(cues.relu_() @ self.cue_output, inputs["cue_index"]),
            Term(self._dropped(forms), inputs["form_index"]),
            Term(at_start, inputs["starts"]),
            Term(at_end, inputs["ends"]),
            *self.more_terms(inputs),
        ]
        if self.peers:
            terms.append(self.peers(terms, inputs["peers"]))
        states = self._dropped(states)
        if self.lengths is not None:
            states = states + self.lengths.cumsum(0).index_select(0, inputs["lengths"])
        return Encoding(states, terms)

    def more_terms(self, inputs: Arrays) -> list[Term]:
        """What a subclass adds to the candidates, before they hear their peers."""
        return []

    def _disguised(self, forms: Tensor) -> Tensor:
        """A rare rule is only ever seen as a mistake, so its symbols must not have the last word."""
        if self.rule_dropout:
            forms = forms * functional.dropout(
                forms.new_ones(len(forms), 1), self.rule_dropout, self.training
            )
        return forms

    def _boundaries(self, inputs: Arrays) -> Tensor:
        """[boundaries of all states, size]."""
        count = inputs["boundary_count"]
        table = torch.cat([self.marks().flatten(0, 1), self.tags().flatten(0, 1), self.places])
        hidden = sparse_product(inputs["boundaries"], table, count)
        for layer in self.layers:
            windows = sparse_product(inputs["windows"], self._dropped(hidden), 3 * count).view(count, -1)
            hidden = hidden + functional.linear(windows, layer.weight, layer.bias).relu_()
        return hidden

    def encode_arrays(self, observations: Packed[np.ndarray]) -> ArrayEncoding | None:
        # A subclass may compute something else.
        if type(self) is not BoundaryEncoder or self.peers or not is_compiled(self.places):
            return None
        inputs, state_count = self.prepare(observations), len(observations.states)
        count = inputs["boundary_count"]
        table = np.concatenate([self.marks.rows(), self.tags.rows(), array_of(self.places)])
        hidden = sparse_arrays(inputs["boundaries"], table, count)
        for layer in self.layers:
            windows = sparse_arrays(inputs["windows"], hidden, 3 * count).reshape(count, -1)
            added = dense_arrays(windows, array_of(layer.weight).T)
            added += array_of(layer.bias)
            hidden += np.maximum(added, 0, out=added)
        cues = sparse_arrays(inputs["cues"], array_of(self.cue_hidden), inputs["cue_count"])
        ends, size = array_of(self.ends.weight), hidden.shape[1]
        tables = (
            dense_arrays(np.maximum(cues, 0, out=cues), array_of(self.cue_output)),
            sparse_arrays(inputs["forms"], self.symbols.rows(), inputs["form_count"]),
            dense_arrays(hidden, ends[:size].T),
            dense_arrays(hidden, ends[size:].T),
        )
        indices = inputs["cue_index"], inputs["form_index"], inputs["starts"], inputs["ends"]
        states = sparse_arrays(inputs["summaries"], hidden, 2 * state_count).reshape(state_count, -1)
        if self.lengths is not None:
            states += array_of(self.lengths).cumsum(0)[inputs["lengths"]]
        return ArrayEncoding(states, tables, indices)

    def _dropped(self, values: Tensor) -> Tensor:
        return functional.dropout(values, self.dropout, self.training)

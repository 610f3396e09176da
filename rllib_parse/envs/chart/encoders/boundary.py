"""The boundary encoder, which is the default for the chart environment.

It summarises the chart at each *boundary* between words, and describes each candidate with hand-made cues.
"""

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
from rllib_parse.envs.chart.features.boundary_cues import BOUNDARY_CUES, CUE_SIZES, CueSettings, boundary_cues
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.cues import corner_tables
from rllib_parse.envs.chart.kernels.lookahead import word_roles
from rllib_parse.envs.chart.kernels.views import host_views
from rllib_parse.nn.fused import can_use_kernels, contiguous_array, matmul_arrays
from rllib_parse.nn.interface import ArrayEncoding, Batch, Encoding, Memory, Term
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.sparse import sparse_product, sparse_product_arrays
from rllib_parse.nn.transfer import Arrays, Preparing

CueGroup = Literal["wanted", "lookahead", "known"]
CUE_GROUPS = get_args(CueGroup)
FIRST_CUE_ROWS = CUE_SIZES.cumsum() - CUE_SIZES  # Where each cue's values begin in `cue_hidden`.
LAYERS = 2  # Convolutions of width 3. Each lets a boundary see one further on both sides.
WORD_COUNTS = 16  # The distinct numbers of words read. Any higher count shares the last.


class BoundaryOptions(ChartModelOptions):
    """The options of the boundary encoder."""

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
    # Whether the model has weights for the number of words read, if not as `peers` says. It has no flag: only
    # a stored model may have those weights without `peers`, or lack them with it.
    stored_word_count: bool | None = option(None, "", shapes=True)

    @field_validator("without_cues", mode="before")
    @classmethod
    def _wrap_single_group(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else value

    @property
    def has_cues(self) -> bool:
        return set(self.without_cues) != set(CUE_GROUPS)


class CategoryWeights(nn.Module):
    """Embeddings [groups, categories, width], in which categories with the same bare label share a part.

    NP-SBJ is the `bare` vector of NP plus its `own` difference, which starts at zero. So a rare label starts
    out with a sensible vector.
    """

    bare_of: Tensor  # [categories]: the index of each one's bare label.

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
        """Returns the result of `forward` as an array [groups * categories, width], with no gradient."""
        summed = contiguous_array(self.bare).take(self.bare_of.numpy(), 1)
        summed += contiguous_array(self.own)
        return summed.reshape(-1, summed.shape[2])


def _sparse_tags(vectors: np.ndarray) -> boundary_inputs.WordTags:
    rows, columns = vectors.nonzero()
    offsets = offsets_of(np.count_nonzero(vectors, 1))
    return boundary_inputs.WordTags(offsets, columns.copy(), vectors[rows, columns].astype(np.float32))


class BoundaryEncoder(GrammarEncoder, Preparing):
    """Encodes a candidate as the symbols around its dot, the boundaries at its two ends, and its cues.

    A state is the mean of its boundaries, and its last one. A word is only the tags that it can take, and no
    rule has weights of its own, so words and rules that training never saw look like those that it did.
    """

    options_class = BoundaryOptions
    is_portable = True

    def __init__(self, grammar: Grammar, options: BoundaryOptions) -> None:
        super().__init__(grammar, options)
        size = options.hidden_size
        self.state_size = 2 * size
        self.grammar = grammar
        self.dropout = options.dropout
        self.rule_dropout = options.rule_dropout
        self.cue_settings = CueSettings(
            corners=corner_tables(grammar)[0],
            roles=word_roles(grammar),
            is_kept=np.array([group not in options.without_cues for group, _ in BOUNDARY_CUES.values()]),
            looks_ahead="lookahead" not in options.without_cues,
        )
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
        # The rows are summed up to the count, so a count that training seldom met is like the one before.
        self.lengths = weights(WORD_COUNTS, 2 * size, scale=0) if counts_words else None

    @cached_property
    def _word_vectors(self) -> tuple[np.ndarray, boundary_inputs.WordTags]:
        """The word vectors on the host: unchanged for a rule's symbols, and normalised for the words read."""
        vectors = self.forms.word_vectors.float().cpu().numpy()
        return vectors, _sparse_tags(vectors / np.sqrt(vectors.sum(1, keepdims=True).clip(min=1)))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:  # type: ignore[override]
        # The host's copy is dropped only if the vectors change, because runners load weights at every round.
        current, loaded = self.forms.word_vectors, state.get(f"{prefix}forms.word_vectors")
        if loaded is not None and not torch.equal(current, loaded.to(current.device)):
            vars(self).pop("_word_vectors", None)
        super()._load_from_state_dict(state, prefix, *rest)

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """Returns the sparse matrices and the indices that `forward` needs."""
        tables = self.grammar.tables
        vectors, tags = self._word_vectors
        batch = host_views(observations)
        views, candidates = batch.views, batch.candidates
        cues, cue_index = boundary_cues(tables, self.cue_settings, batch)
        windows, summaries = boundary_inputs.neighbour_entries(views)
        forms, (form_index, starts, ends) = boundary_inputs.candidate_indices(tables, views, candidates)
        return {
            "boundaries": boundary_inputs.boundary_entries(tables, tags, batch),
            "boundary_count": len(summaries) - len(views),
            "windows": windows,
            "summaries": summaries,
            "cues": boundary_inputs.cue_entries(cues, FIRST_CUE_ROWS),
            "cue_count": len(cues),
            "cue_index": cue_index,
            "forms": boundary_inputs.form_entries(forms, self.form_symbols, vectors),
            "form_count": len(forms),
            "form_index": form_index,
            "starts": starts,
            "ends": ends,
            "lengths": np.minimum(observations.states["words"], WORD_COUNTS - 1, dtype=np.int64),
            "peers": self.peers.plan(tables, views, candidates, cue_index > 0) if self.peers else None,
        }

    def forward(self, batch: Batch, memory: Memory | None = None) -> Encoding:
        inputs = self.prepared(batch)
        state_count = len(batch.states)
        boundaries = self._boundaries(inputs)
        states = sparse_product(inputs["summaries"], boundaries, 2 * state_count).view(state_count, -1)
        dropped = self._apply_dropout(boundaries)
        at_start, at_end = (dropped @ half.T for half in self.ends.weight.chunk(2))
        cues = sparse_product(inputs["cues"], self.cue_hidden, inputs["cue_count"])
        forms = sparse_product(inputs["forms"], self.symbols().flatten(0, 1), inputs["form_count"])
        forms = self._drop_rule_symbols(forms)
        terms = [
            Term(cues.relu_() @ self.cue_output, inputs["cue_index"]),
            Term(self._apply_dropout(forms), inputs["form_index"]),
            Term(at_start, inputs["starts"]),
            Term(at_end, inputs["ends"]),
            *self.more_terms(inputs),
        ]
        if self.peers:
            terms.append(self.peers(terms, inputs["peers"]))
        states = self._apply_dropout(states)
        if self.lengths is not None:
            states = states + self.lengths.cumsum(0).index_select(0, inputs["lengths"])
        return Encoding(states, terms)

    def more_terms(self, inputs: Arrays) -> list[Term]:
        """Returns the terms that a subclass adds to the candidates, before they exchange messages."""
        return []

    def _drop_rule_symbols(self, forms: Tensor) -> Tensor:
        """Applies dropout to whole rules, so that the model does not learn to reject every rare rule.

        Training sees a rare rule only as a mistake.
        """
        if not self.rule_dropout:
            return forms
        return forms * functional.dropout(forms.new_ones(len(forms), 1), self.rule_dropout, self.training)

    def _boundaries(self, inputs: Arrays) -> Tensor:
        """Returns the vectors of the boundaries of all states [boundaries, hidden_size]."""
        count = inputs["boundary_count"]
        table = torch.cat([self.marks().flatten(0, 1), self.tags().flatten(0, 1), self.places])
        hidden = sparse_product(inputs["boundaries"], table, count)
        for layer in self.layers:
            windows = sparse_product(inputs["windows"], self._apply_dropout(hidden), 3 * count).view(
                count, -1
            )
            hidden = hidden + functional.linear(windows, layer.weight, layer.bias).relu_()
        return hidden

    def encode_arrays(self, observations: Packed[np.ndarray]) -> ArrayEncoding | None:
        """Computes `forward` in NumPy, for acting. Returns None for a subclass, with peers, or off a CPU."""
        if type(self) is not BoundaryEncoder or self.peers or not can_use_kernels(self.places):
            return None
        inputs = self.prepare(observations)
        state_count = len(observations.states)
        count = inputs["boundary_count"]
        table = np.concatenate([self.marks.rows(), self.tags.rows(), contiguous_array(self.places)])
        hidden = sparse_product_arrays(inputs["boundaries"], table, count)
        for layer in self.layers:
            windows = sparse_product_arrays(inputs["windows"], hidden, 3 * count).reshape(count, -1)
            added = matmul_arrays(windows, contiguous_array(layer.weight).T)
            added += contiguous_array(layer.bias)
            hidden += np.maximum(added, 0, out=added)
        cues = sparse_product_arrays(inputs["cues"], contiguous_array(self.cue_hidden), inputs["cue_count"])
        ends = contiguous_array(self.ends.weight)
        size = hidden.shape[1]
        tables = (
            matmul_arrays(np.maximum(cues, 0, out=cues), contiguous_array(self.cue_output)),
            sparse_product_arrays(inputs["forms"], self.symbols.rows(), inputs["form_count"]),
            matmul_arrays(hidden, ends[:size].T),
            matmul_arrays(hidden, ends[size:].T),
        )
        indices = inputs["cue_index"], inputs["form_index"], inputs["starts"], inputs["ends"]
        states = sparse_product_arrays(inputs["summaries"], hidden, 2 * state_count).reshape(state_count, -1)
        if self.lengths is not None:
            states += contiguous_array(self.lengths).cumsum(0)[inputs["lengths"]]
        return ArrayEncoding(states, tables, indices)

    def _apply_dropout(self, values: Tensor) -> Tensor:
        return functional.dropout(values, self.dropout, self.training)

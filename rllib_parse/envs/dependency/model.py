"""The dependency parser's models: feed-forward networks over a window of the stack and the buffer."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.envs.dependency.arc_hybrid import FIRST_LABEL, RIGHT
from rllib_parse.envs.dependency.stepping import COUNTS, DEPENDENTS, FOCUS, LABELS, STATE_COLUMNS
from rllib_parse.envs.dependency.vocabulary import Vocabulary
from rllib_parse.nn.interface import Batch, Memory, Model, Scores
from rllib_parse.nn.transfer import host_batch, upload
from rllib_parse.utils.errors import InputError

FEATURE_SIZE = 8  # The embedding size of a label, a count or a distance.
MAX_COUNT = 7  # Larger counts and distances share its embedding.
DISTANCES = (("s1", "s0"), ("s0", "b0"))
DILATIONS = (1, 2, 4)  # Of the wide model's convolutions.


class WindowModel(Model):
    """One hidden layer over the embeddings of a parser configuration's features.

    The features are the first three words of the stack and of the buffer, their outermost dependents with
    their labels, the neighbours of the stack's top, and a few counts and distances.
    """

    reads = Vocabulary
    reads_vectors = False  # Whether it can use the vectors of `--pretrained`.
    symbol_size = 32
    symbol_scale = 0.3  # The standard deviation of the symbols' initial embeddings.
    window: tuple[str, ...] = (*FOCUS, *DEPENDENTS)  # Consecutive columns of the state.
    # Offsets in the sentence from the stack's top. Those words may have left the stack.
    neighbours: tuple[int, ...] = (-1, 1)

    def __init__(self, vocabulary: Vocabulary, options: ModelOptions, word_size: int | None = None) -> None:
        super().__init__()
        if vocabulary.pretrained and not self.reads_vectors:
            raise InputError(
                f"the encoder {options.encoder!r} cannot use --pretrained: give --encoder tagging"
            )
        self.word_size = word_size or self.symbol_size
        self.dropout = options.dropout
        self.detach_value = options.detach_value
        size = options.hidden_size
        labels = [f"{index < vocabulary.root_labels} {name}" for index, name in enumerate(vocabulary.labels)]
        # Each label has two outputs: for a left arc and for a right arc.
        outputs = ["shift", "left", "right", *(f"{side} {label}" for side in "<>" for label in labels)]
        self.label_count = len(labels)
        self.symbols = nn.Parameter(
            self.symbol_scale * torch.randn(len(vocabulary.symbols), self.symbol_size)
        )
        self.labels = nn.Parameter(0.3 * torch.randn(1 + len(labels), FEATURE_SIZE))
        self.counts = nn.Parameter(0.3 * torch.randn(2 + MAX_COUNT, FEATURE_SIZE))
        word_count = len(self.window) + len(self.neighbours)
        feature_count = len(LABELS) + len(COUNTS) + len(DISTANCES) + 1  # The last is the pending arc.
        self.hidden = nn.Linear(word_count * self.word_size + feature_count * FEATURE_SIZE, size)
        self.output = nn.Linear(size, len(outputs))
        self.value_head = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))
        self.symbol_axes = {
            "symbols": (0, tuple(vocabulary.symbols)),
            "labels": (0, ("none", *labels)),
            "output.weight": (0, tuple(outputs)),
            "output.bias": (0, tuple(outputs)),
        }

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        """Returns the score of each legal action and, with `values`, the value of each state."""
        inputs = torch.cat([self._embed_window(batch, memory), *self._embed_features(batch)], 1)
        hidden = self.dropped(self.hidden(inputs).relu())
        state, action = batch.candidates.group, batch.candidates["action"]
        labels_right_arc = (action >= FIRST_LABEL) & (batch.states["pending"] == RIGHT)[state]
        flat_index = state * self.output.out_features + action + self.label_count * labels_right_arc
        scores = self.output(hidden).view(-1).index_select(0, flat_index)
        if not values:
            return Scores(scores, None)
        return Scores(scores, self.value_head(hidden.detach() if self.detach_value else hidden)[:, 0])

    def dropped(self, vectors: Tensor) -> Tensor:
        """Applies dropout, in training mode."""
        return functional.dropout(vectors, self.dropout, self.training)

    def _embed_window(self, batch: Batch, memory: Memory | None) -> Tensor:
        """Concatenates the vectors of each state's window of words. An absent word's vector is zero."""
        states = batch.states
        positions = [states.values[:, _column_slice(*self.window)]]
        for offset in self.neighbours:
            neighbour = states["s0"] + offset
            positions.append(
                torch.where((neighbour > 0) & (neighbour < states["words"]), neighbour, -1)[:, None]
            )
        window = torch.cat(positions, 1)
        vectors, first_rows = self._word_vectors(batch, memory)
        if not memory:  # RLlib probes models with observations that have no words, and row 0 must exist.
            vectors = functional.pad(vectors, (0, 0, 0, 1))
        rows = window.clamp(min=0) + first_rows[states.group][:, None]
        window_vectors = vectors.index_select(0, rows.flatten()) * (window >= 0).view(-1, 1)
        return window_vectors.view(len(window), -1)

    def _word_vectors(self, batch: Batch, memory: Memory | None) -> tuple[Tensor, Tensor]:
        """Returns a table [any, word_size] of the words' vectors, and each episode's first row in it."""
        words = batch.sequences["words"]
        return self.dropped(functional.embedding_bag(words.values, self.symbols, mode="sum")), words.offsets

    def _embed_features(self, batch: Batch) -> list[Tensor]:
        """Embeds each state's arc labels, and its counts, distances and pending arc."""
        states = batch.states
        distances = [
            torch.where(states[left] > 0, states[right] - states[left], -1) for left, right in DISTANCES
        ]
        other_counts = torch.stack([*distances, states["pending"]], 1)
        counts = torch.cat([states.values[:, _column_slice(*COUNTS)], other_counts], 1)
        return [
            _embed_and_concat(self.labels, 1 + states.values[:, _column_slice(*LABELS)]),
            _embed_and_concat(self.counts, 1 + counts.clamp(-1, MAX_COUNT)),
        ]


class ContextModel(WindowModel):
    """The base of the models whose word vectors depend on the whole sentence."""

    def encode_sentences(self, words: np.ndarray, sizes: np.ndarray) -> Tensor:
        """Maps the rows [words, columns] of concatenated sentences of these `sizes` to [words, word_size]."""
        raise NotImplementedError

    def embed_symbols(self, symbols: Tensor, weights: Tensor | None = None) -> Tensor:
        """Returns the weighted sum of the embeddings of each row of `symbols`.

        Dropout on whole symbols teaches the model to cope with an unknown word or a missing lemma.
        """
        weights = self.symbols.new_ones(symbols.shape) if weights is None else weights
        weights = functional.dropout(weights, self.dropout / 2, self.training)
        return functional.embedding_bag(symbols, self.symbols, mode="sum", per_sample_weights=weights)

    def _word_vectors(self, batch: Batch, memory: Memory | None) -> tuple[Tensor, Tensor]:
        """While acting, each sentence is encoded once and then cached."""
        words = host_batch(batch).sequences["words"]
        # There is no cache on a GPU, where finding the new sentences would force a synchronisation.
        if not (memory and self.symbols.is_cpu):
            return self.encode_sentences(words.values, words.sizes), batch.sequences["words"].offsets
        cache = memory.rows("words", int(words.sizes.max()), self.symbols.new_empty(self.word_size))
        first_rows = memory.slots * cache.shape[1]
        is_new = memory.advance("words_read", words.sizes) == 0
        if is_new.any():
            new_words = np.flatnonzero(is_new[words.group])
            rows = (first_rows.numpy() - words.offsets[:-1])[words.group[new_words]] + new_words
            cache.flatten(0, 1)[rows] = self.encode_sentences(words.values[new_words], words.sizes[is_new])
        return cache.flatten(0, 1), first_rows


class WideWindowModel(ContextModel):
    """A model for tagged text, with wider word vectors that dilated convolutions put in context."""

    symbol_size = 64
    symbol_scale = 0.1

    def __init__(self, vocabulary: Vocabulary, options: ModelOptions) -> None:
        super().__init__(vocabulary, options)
        self.context = nn.ModuleList(nn.Linear(3 * self.word_size, self.word_size) for _ in DILATIONS)

    def encode_sentences(self, words: np.ndarray, sizes: np.ndarray) -> Tensor:
        arrays = {"symbols": words.astype(np.int64), "sentence_ids": np.repeat(np.arange(len(sizes)), sizes)}
        symbols, sentence_ids = upload(arrays, self.device).values()
        vectors = self.embed_symbols(symbols)
        for dilation, layer in zip(DILATIONS, self.context, strict=True):
            # Whether the word `dilation` places further on is in the same sentence.
            same_sentence = sentence_ids[dilation:] == sentence_ids[:-dilation]
            same_sentence = functional.pad(same_sentence, (0, min(dilation, len(sentence_ids))))[:, None]
            before = (vectors * same_sentence).roll(dilation, 0)
            after = vectors.roll(-dilation, 0) * same_sentence
            vectors = vectors + layer(torch.cat([before, vectors, after], 1)).relu()
        return self.dropped(vectors)


def _column_slice(*names: str) -> slice:
    """Returns the slice of a state that holds these consecutive columns."""
    return slice(STATE_COLUMNS.index(names[0]), STATE_COLUMNS.index(names[-1]) + 1)


def _embed_and_concat(table: Tensor, indices: Tensor) -> Tensor:
    """Looks up `indices` [states, k] in `table` [rows, size], and returns [states, k * size]."""
    return table.index_select(0, indices.flatten()).view(len(indices), -1)

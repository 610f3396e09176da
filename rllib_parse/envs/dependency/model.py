"""The dependency parser's models: feed-forward networks over a window of the stack and the buffer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.packed import Rows
from rllib_parse.envs.dependency.arc_hybrid import FIRST_LABEL, RIGHT
from rllib_parse.envs.dependency.stepping import COUNTS, DEPENDENTS, FOCUS, LABELS, STATE_COLUMNS
from rllib_parse.envs.dependency.task import Vocabulary
from rllib_parse.nn.interface import Batch, Memory, Model, Scores

FEATURE_SIZE = 8  # The embedding size of a label, a count or a distance.
MAX_COUNT = 7  # Larger counts and distances share its embedding.
NEIGHBOURS = (-1, 1)  # Offsets in the sentence from the stack's top. Those words may have left the stack.
DISTANCES = (("s1", "s0"), ("s0", "b0"))
DILATIONS = (1, 2, 4)  # Of the wide model's convolutions.


class WindowModel(Model):
    """One hidden layer over the embeddings of a parser configuration's features.

    The features are the first three words of the stack and of the buffer, their outermost dependents with
    their labels, the neighbours of the stack's top, and a few counts and distances.
    """

    reads = Vocabulary
    word_size = 32
    word_scale = 0.3  # The standard deviation of the initial word embeddings.

    def __init__(self, vocabulary: Vocabulary, options: ModelOptions) -> None:
        super().__init__()
        self.dropout = options.dropout
        self.detach_value = options.detach_value
        size = options.hidden_size
        labels = [f"{index < vocabulary.root_labels} {name}" for index, name in enumerate(vocabulary.labels)]
        # Each label has two outputs: for a left arc and for a right arc.
        outputs = ["shift", "left", "right", *(f"{side} {label}" for side in "<>" for label in labels)]
        self.label_count = len(labels)
        self.symbols = nn.Parameter(self.word_scale * torch.randn(len(vocabulary.symbols), self.word_size))
        self.labels = nn.Parameter(0.3 * torch.randn(1 + len(labels), FEATURE_SIZE))
        self.counts = nn.Parameter(0.3 * torch.randn(2 + MAX_COUNT, FEATURE_SIZE))
        word_count = len(FOCUS) + len(DEPENDENTS) + len(NEIGHBOURS)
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
        hidden = functional.dropout(self.hidden(inputs).relu(), self.dropout, self.training)
        state, action = batch.candidates.group, batch.candidates["action"]
        labels_right_arc = (action >= FIRST_LABEL) & (batch.states["pending"] == RIGHT)[state]
        flat_index = state * self.output.out_features + action + self.label_count * labels_right_arc
        scores = self.output(hidden).view(-1).index_select(0, flat_index)
        if not values:
            return Scores(scores, None)
        return Scores(scores, self.value_head(hidden.detach() if self.detach_value else hidden)[:, 0])

    def _embed_window(self, batch: Batch, memory: Memory | None) -> Tensor:
        """Concatenates the vectors of each state's window of words. An absent word's vector is zero."""
        words, states = batch.sequences["words"], batch.states
        top = states["s0"][:, None]
        neighbours = torch.cat([top + offset for offset in NEIGHBOURS], 1)
        neighbours = torch.where((neighbours > 0) & (neighbours < states["words"][:, None]), neighbours, -1)
        positions = torch.cat([states.values[:, _column_slice(*FOCUS, *DEPENDENTS)], neighbours], 1)
        rows = torch.where(positions >= 0, positions + words.offsets[states.group][:, None], len(words))
        vectors = functional.pad(self._word_vectors(words, memory), (0, 0, 0, 1))  # Appends the zero row.
        return _embed_and_concat(vectors, rows)

    def _word_vectors(self, words: Rows[Tensor], memory: Memory | None) -> Tensor:
        """Returns the sum of each word's symbol embeddings, [words, word_size]."""
        vectors = functional.embedding_bag(words.values, self.symbols, mode="sum")
        return functional.dropout(vectors, self.dropout, self.training)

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


class WideWindowModel(WindowModel):
    """A model for larger treebanks, with wider word vectors that dilated convolutions put in context."""

    word_size = 64
    word_scale = 0.1

    def __init__(self, vocabulary: Vocabulary, options: ModelOptions) -> None:
        super().__init__(vocabulary, options)
        self.context = nn.ModuleList(nn.Linear(3 * self.word_size, self.word_size) for _ in DILATIONS)

    def _word_vectors(self, words: Rows[Tensor], memory: Memory | None) -> Tensor:
        """Returns contextual word vectors. While acting, each sentence is encoded once and then cached."""
        # There is no cache on a GPU, where finding the new sentences would force a synchronisation.
        if not (memory and words.values.is_cpu):
            return self._encode(words.values, words.group)
        is_new = torch.from_numpy(memory.advance("words_read", words.sizes.numpy()) == 0)[words.group]
        cache = memory.rows("words", int(words.sizes.max()), self.symbols[0])  # [slots, capacity, word_size]
        rows = (memory.slots * cache.shape[1] - words.offsets[:-1])[words.group] + torch.arange(len(words))
        if is_new.any():
            cache.flatten(0, 1)[rows[is_new]] = self._encode(words.values[is_new], words.group[is_new])
        return cache.flatten(0, 1).index_select(0, rows)

    def _encode(self, symbols: Tensor, sentence_ids: Tensor) -> Tensor:
        """Encodes concatenated sentences, from `symbols` [words, columns] to [words, word_size]."""
        # Dropout on whole symbols teaches the model to cope with an unknown word or a missing lemma.
        weights = functional.dropout(self.symbols.new_ones(symbols.shape), self.dropout / 2, self.training)
        vectors = functional.embedding_bag(symbols, self.symbols, mode="sum", per_sample_weights=weights)
        for dilation, layer in zip(DILATIONS, self.context, strict=True):
            # Whether the word `dilation` places further on is in the same sentence.
            same_sentence = sentence_ids[dilation:] == sentence_ids[:-dilation]
            same_sentence = functional.pad(same_sentence, (0, min(dilation, len(sentence_ids))))[:, None]
            before = (vectors * same_sentence).roll(dilation, 0)
            after = vectors.roll(-dilation, 0) * same_sentence
            vectors = vectors + layer(torch.cat([before, vectors, after], 1)).relu()
        return functional.dropout(vectors, self.dropout, self.training)


def _column_slice(*names: str) -> slice:
    """Returns the slice of a state that holds these consecutive columns."""
    return slice(STATE_COLUMNS.index(names[0]), STATE_COLUMNS.index(names[-1]) + 1)


def _embed_and_concat(table: Tensor, indices: Tensor) -> Tensor:
    """Looks up `indices` [states, k] in `table` [rows, size], and returns [states, k * size]."""
    return table.index_select(0, indices.flatten()).view(len(indices), -1)

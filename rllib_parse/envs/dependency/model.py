"""The dependency parser's model: one hidden layer over the words at the top of the stack and the buffer.

It also sees those words' outermost dependents, their labels, and a few counts and distances.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.packed import Rows
from rllib_parse.envs.dependency.arc_hybrid import FIRST_LABEL, RIGHT
from rllib_parse.envs.dependency.stepping import COUNTS, DEPENDENTS, FOCUS, LABELS, STATE_COLUMNS
from rllib_parse.envs.dependency.task import Vocabulary
from rllib_parse.nn.interface import Batch, Memory, Model, Scores

WORD_SIZE, FACT_SIZE = 32, 8
LARGEST_COUNT = 7
NEIGHBOURS = (-1, 1)  # Of the stack's top in the sentence, which may no longer be in the window.
REACHES = (1, 2, 4)  # Of the wide model's convolutions.
DISTANCES = (("s1", "s0"), ("s0", "b0"))


def _columns(*names: str) -> slice:
    return slice(STATE_COLUMNS.index(names[0]), STATE_COLUMNS.index(names[-1]) + 1)


class WindowModel(Model):
    reads = Vocabulary
    word_size, word_scale = WORD_SIZE, 0.3

    def __init__(self, vocabulary: Vocabulary, options: ModelOptions) -> None:
        super().__init__()
        self.dropout, self.detach_value, size = options.dropout, options.detach_value, options.hidden_size
        labels = [
            f"{number < vocabulary.root_labels} {name}" for number, name in enumerate(vocabulary.labels)
        ]
        # A label is scored apart for each direction of its arc.
        outputs = ["shift", "left", "right", *(f"{side} {label}" for side in "<>" for label in labels)]
        self.label_count = len(labels)
        self.symbols = nn.Parameter(self.word_scale * torch.randn(len(vocabulary.symbols), self.word_size))
        self.labels = nn.Parameter(0.3 * torch.randn(1 + len(labels), FACT_SIZE))
        self.counts = nn.Parameter(0.3 * torch.randn(2 + LARGEST_COUNT, FACT_SIZE))
        words = len(FOCUS) + len(DEPENDENTS) + len(NEIGHBOURS)
        facts = len(LABELS) + len(COUNTS) + len(DISTANCES) + 1
        self.hidden = nn.Linear(words * self.word_size + facts * FACT_SIZE, size)
        self.output = nn.Linear(size, len(outputs))
        self.value_head = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))
        self.symbol_axes = {
            "symbols": (0, tuple(vocabulary.symbols)),
            "labels": (0, ("none", *labels)),
            **{f"output.{name}": (0, tuple(outputs)) for name in ("weight", "bias")},
        }

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        inputs = torch.cat([self._window(batch, memory), *self._facts(batch)], 1)
        hidden = functional.dropout(self.hidden(inputs).relu(), self.dropout, self.training)
        state, action = batch.candidates.group, batch.candidates["action"]
        is_rightward = (action >= FIRST_LABEL) & (batch.states["pending"] == RIGHT)[state]
        place = state * self.output.out_features + action + self.label_count * is_rightward
        scores = self.output(hidden).view(-1).index_select(0, place)
        if not values:
            return Scores(scores, None)
        return Scores(scores, self.value_head(hidden.detach() if self.detach_value else hidden)[:, 0])

    def _window(self, batch: Batch, memory: Memory | None) -> Tensor:
        """An absent word's vector is zero."""
        words, states = batch.sequences["words"], batch.states
        top = states["s0"][:, None]
        beside = torch.cat([top + step for step in NEIGHBOURS], 1)
        beside = torch.where((beside > 0) & (beside < states["words"][:, None]), beside, -1)
        positions = torch.cat([states.values[:, _columns(*FOCUS, *DEPENDENTS)], beside], 1)
        rows = torch.where(positions >= 0, positions + words.offsets[states.group][:, None], len(words))
        return _looked_up(functional.pad(self._word_vectors(words, memory), (0, 0, 0, 1)), rows)

    def _word_vectors(self, words: Rows[Tensor], memory: Memory | None) -> Tensor:
        """[words, word_size]: the sum of each word's symbols."""
        vectors = functional.embedding_bag(words.values, self.symbols, mode="sum")
        return functional.dropout(vectors, self.dropout, self.training)

    def _facts(self, batch: Batch) -> list[Tensor]:
        states = batch.states
        apart = [torch.where(states[left] > 0, states[right] - states[left], -1) for left, right in DISTANCES]
        counts = torch.cat(
            [states.values[:, _columns(*COUNTS)], torch.stack([*apart, states["pending"]], 1)], 1
        )
        return [
            _looked_up(self.labels, 1 + states.values[:, _columns(*LABELS)]),
            _looked_up(self.counts, 1 + counts.clamp(-1, LARGEST_COUNT)),
        ]


class WideWindowModel(WindowModel):
    """For larger treebanks. A word's vector is longer, and convolutions show it the words around it."""

    word_size, word_scale = 64, 0.1

    def __init__(self, vocabulary: Vocabulary, options: ModelOptions) -> None:
        super().__init__(vocabulary, options)
        self.context = nn.ModuleList(nn.Linear(3 * self.word_size, self.word_size) for _ in REACHES)

    def _word_vectors(self, words: Rows[Tensor], memory: Memory | None) -> Tensor:
        if not (memory and words.values.is_cpu):  # A GPU would have to be waited for, to learn what is new.
            return self._read(words.values, words.group)
        is_new = torch.from_numpy(memory.advance("words_read", words.sizes.numpy()) == 0)[words.group]
        table = memory.rows("words", int(words.sizes.max()), self.symbols[0])
        rows = (memory.slots * table.shape[1] - words.offsets[:-1])[words.group] + torch.arange(len(words))
        if is_new.any():
            table.flatten(0, 1)[rows[is_new]] = self._read(words.values[is_new], words.group[is_new])
        return table.flatten(0, 1).index_select(0, rows)

    def _read(self, symbols: Tensor, sentence: Tensor) -> Tensor:
        # Whole symbols are dropped too, so that the model can do without an unknown word or a missing lemma.
        kept = functional.dropout(self.symbols.new_ones(symbols.shape), self.dropout / 2, self.training)
        vectors = functional.embedding_bag(symbols, self.symbols, mode="sum", per_sample_weights=kept)
        for reach, layer in zip(REACHES, self.context, strict=True):
            is_same = functional.pad(sentence[reach:] == sentence[:-reach], (0, min(reach, len(sentence))))[
                :, None
            ]
            before, after = (vectors * is_same).roll(reach, 0), vectors.roll(-reach, 0) * is_same
            vectors = vectors + layer(torch.cat([before, vectors, after], 1)).relu()
        return functional.dropout(vectors, self.dropout, self.training)


def _looked_up(table: Tensor, index: Tensor) -> Tensor:
    return table.index_select(0, index.flatten()).view(len(index), -1)

"""The shift-reduce policies: two that are learned, and the fixed ones of the baselines.

Each `forward` maps states [states, columns] to [states, 2]: the logit of reduce, and the state's value. Each
`logits` computes the first of those in NumPy, because torch's overhead dominates a step of acting.

No policy reads the TreeLSTM's vectors. One that does co-adapts with the TreeLSTM to the trees that it already
builds.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.envs.latent.stepping import STATE_COLUMNS, WINDOW, WINDOW_COLUMNS
from rllib_parse.envs.latent.task import Vocabulary
from rllib_parse.nn.fused import contiguous_array

INITIAL_REDUCE_BIAS = 2.0  # Shallow stacks give the first search a starting point that it can improve on.
FIXED_LOGIT = 20.0  # Large enough to make a fixed policy deterministic.
READ, TOP_SIZE, SECOND_SIZE = map(STATE_COLUMNS.index, ("read", "s0_size", "s1_size"))

ArrayT = TypeVar("ArrayT", np.ndarray, Tensor)


class LinearParser(nn.Module):
    """A linear policy over two words of the stack's top constituent: its right child and its first word.

    With more of the window, a search overfits the noise of the TreeLSTM, and mostly fails.
    """

    INPUT_COLUMNS = slice(STATE_COLUMNS.index("s0_child"), STATE_COLUMNS.index("s0_first") + 1)
    # Under Adam, this acts as a higher learning rate. The parser must move before the TreeLSTM converges.
    OUTPUT_SCALE = 6.0

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(len(vocabulary.words), 2, 2))  # [word, input column, output]
        self.bias = nn.Parameter(torch.tensor([INITIAL_REDUCE_BIAS / self.OUTPUT_SCALE, 0]))
        self.symbol_axes = {"weights": (0, tuple(vocabulary.words))}

    def forward(self, states: Tensor, word_vectors: Tensor) -> Tensor:
        child_weights, first_weights = self.weights.unbind(1)
        child, first = states[:, self.INPUT_COLUMNS].unbind(1)
        outputs = child_weights.index_select(0, child) + first_weights.index_select(0, first) + self.bias
        return self.OUTPUT_SCALE * outputs

    def logits(self, states: np.ndarray, word_vectors: Tensor) -> np.ndarray:
        weights = contiguous_array(self.weights)
        child, first = states[:, self.INPUT_COLUMNS].T
        return self.OUTPUT_SCALE * (
            weights[child, 0, 0] + weights[first, 1, 0] + contiguous_array(self.bias)[0]
        )


class MLPParser(nn.Module):
    """A policy with one hidden layer over the embeddings of the window's words.

    A word's learned embedding is added to the leading components of its pretrained vector.
    """

    EMBEDDING_SIZE = 16
    HIDDEN_SIZE = 32

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        super().__init__()
        self.words = nn.Parameter(0.1 * torch.randn(len(vocabulary.words), min(size, self.EMBEDDING_SIZE)))
        self.hidden = nn.Linear(len(WINDOW_COLUMNS) * self.words.shape[1], self.HIDDEN_SIZE)
        self.output = nn.Linear(self.HIDDEN_SIZE, 2)
        self.symbol_axes = {"words": (0, tuple(vocabulary.words))}

    def forward(self, states: Tensor, word_vectors: Tensor) -> Tensor:
        window = states[:, WINDOW:].flatten()
        pretrained = word_vectors[:, : self.words.shape[1]].index_select(0, window)
        inputs = (self.words.index_select(0, window) + pretrained).view(len(states), -1)
        return self.output(self.hidden(inputs).relu_())

    def logits(self, states: np.ndarray, word_vectors: Tensor) -> np.ndarray:
        window = states[:, WINDOW:]
        embeddings = contiguous_array(self.words)
        pretrained = contiguous_array(word_vectors)[window, : embeddings.shape[1]]
        inputs = (embeddings.take(window, 0) + pretrained).reshape(len(states), -1)
        hidden = (inputs @ contiguous_array(self.hidden.weight).T + contiguous_array(self.hidden.bias)).clip(
            min=0
        )
        return hidden @ contiguous_array(self.output.weight)[0] + contiguous_array(self.output.bias)[0]


def _always(states: ArrayT) -> ArrayT:
    return states[:, READ] >= 0


def _never(states: ArrayT) -> ArrayT:
    return states[:, READ] < 0


def _has_equal_sizes(states: ArrayT) -> ArrayT:
    return states[:, TOP_SIZE] == states[:, SECOND_SIZE]


def _coin_flip(states: ArrayT) -> ArrayT:
    """Returns a hash bit of each state, so that a text always gets the same random tree."""
    key = states[:, WINDOW:].sum(1) * 7919 + states[:, READ] * 104_729 + states[:, TOP_SIZE] * 611_953
    key = key % 1_000_003
    return (key * (key + 12_345) % 999_983) % 2 == 1


# For each value of `--trees`, whether to reduce when both actions are legal. They take tensors or arrays.
REDUCE_RULES: dict[str, Callable] = {
    "left-to-right": _always,
    "bidirectional": _always,
    "bag-of-words": _always,
    "right-to-left": _never,
    "balanced": _has_equal_sizes,
    "random": _coin_flip,
}


class FixedParser(nn.Module):
    """A policy with no weights, which follows one of `REDUCE_RULES`."""

    def __init__(self, trees: str) -> None:
        super().__init__()
        self.trees = trees

    def forward(self, states: Tensor, word_vectors: Tensor) -> Tensor:
        logits = (2 * REDUCE_RULES[self.trees](states.long()) - 1) * FIXED_LOGIT
        return torch.stack([logits, torch.zeros_like(logits)], 1)

    def logits(self, states: np.ndarray, word_vectors: Tensor) -> np.ndarray:
        return np.where(REDUCE_RULES[self.trees](states.astype(np.int64)), FIXED_LOGIT, -FIXED_LOGIT)


Parser = LinearParser | MLPParser | FixedParser

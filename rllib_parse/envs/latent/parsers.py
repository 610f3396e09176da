"""The policies. Each maps states' rows [states, columns] to the logit of reduce and a value, [states, 2].
`logits` is the first column in NumPy, since an acting step is too small for torch.

None reads the composer's vectors: a parser that does gets used to its own trees along with the composer.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.envs.latent.stepping import STATE_COLUMNS, WINDOW, WINDOW_COLUMNS
from rllib_parse.envs.latent.task import Vocabulary
from rllib_parse.nn.fused import array_of

FIRST_BIAS = 2.0  # Towards reduce. Shallow stacks give the first search something to improve on.
SURE = 20.0
READ, TOP_SIZE, NEXT_SIZE = map(STATE_COLUMNS.index, ("read", "s0_size", "s1_size"))


class LinearParser(nn.Module):
    """A weight for each word as the top item's right child, and one for it as the item's first word.
    With more of the window, a search fits its composer's noise, and mostly fails."""

    SEEN = slice(STATE_COLUMNS.index("s0_child"), STATE_COLUMNS.index("s0_first") + 1)
    PACE = 6.0  # Under Adam, this is a higher rate: the parser must move before the composer settles.

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(len(vocabulary.words), 2, 2))  # Word, place, output.
        self.bias = nn.Parameter(torch.tensor([FIRST_BIAS / self.PACE, 0]))
        self.symbol_axes = {"weights": (0, tuple(vocabulary.words))}

    def forward(self, states: Tensor, word_vectors: Tensor) -> Tensor:
        places = zip(self.weights.unbind(1), states[:, self.SEEN].unbind(1), strict=True)
        child, first = (weights.index_select(0, words) for weights, words in places)
        return self.PACE * (child + first + self.bias)

    def logits(self, states: np.ndarray, word_vectors: Tensor) -> np.ndarray:
        weights, (child, first) = array_of(self.weights), states[:, self.SEEN].T
        return self.PACE * (weights[child, 0, 0] + weights[first, 1, 0] + array_of(self.bias)[0])


class VectorParser(nn.Module):
    """One hidden layer over the window's word vectors: its own, added to the given ones' first components."""

    WIDTH, UNITS = 16, 32

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        super().__init__()
        self.words = nn.Parameter(0.1 * torch.randn(len(vocabulary.words), min(size, self.WIDTH)))
        self.hidden = nn.Linear(len(WINDOW_COLUMNS) * self.words.shape[1], self.UNITS)
        self.output = nn.Linear(self.UNITS, 2)
        self.symbol_axes = {"words": (0, tuple(vocabulary.words))}

    def forward(self, states: Tensor, word_vectors: Tensor) -> Tensor:
        window = states[:, WINDOW:].flatten()
        given = word_vectors[:, : self.words.shape[1]].index_select(0, window)
        vectors = (self.words.index_select(0, window) + given).view(len(states), -1)
        return self.output(self.hidden(vectors).relu_())

    def logits(self, states: np.ndarray, word_vectors: Tensor) -> np.ndarray:
        window, own = states[:, WINDOW:], array_of(self.words)
        vectors = (own.take(window, 0) + array_of(word_vectors)[window, : own.shape[1]]).reshape(
            len(states), -1
        )
        hidden = (vectors @ array_of(self.hidden.weight).T + array_of(self.hidden.bias)).clip(min=0)
        return hidden @ array_of(self.output.weight)[0] + array_of(self.output.bias)[0]


def _tossed(states: Any) -> Any:
    """A coin that is fixed by the state, so that a text has one random tree."""
    mixed = (
        states[:, WINDOW:].sum(1) * 7919 + states[:, READ] * 104_729 + states[:, TOP_SIZE] * 611_953
    ) % 1_000_003
    return (mixed * (mixed + 12_345) % 999_983) % 2 == 1


REDUCES: dict[str, Callable[[Any], Any]] = {  # For tensors and arrays alike.
    **dict.fromkeys(("left-to-right", "bidirectional", "bag-of-words"), lambda states: states[:, READ] >= 0),
    "right-to-left": lambda states: states[:, READ] < 0,
    "balanced": lambda states: states[:, TOP_SIZE] == states[:, NEXT_SIZE],
    "random": _tossed,
}


class FixedParser(nn.Module):
    def __init__(self, trees: str) -> None:
        super().__init__()
        self.trees = trees

    def forward(self, states: Tensor, word_vectors: Tensor) -> Tensor:
        logits = (2 * REDUCES[self.trees](states.long()) - 1) * SURE
        return torch.stack([logits, torch.zeros_like(logits)], 1)

    def logits(self, states: np.ndarray, word_vectors: Tensor) -> np.ndarray:
        return np.where(REDUCES[self.trees](states.astype(np.int64)), SURE, -SURE)


Parser = LinearParser | VectorParser | FixedParser

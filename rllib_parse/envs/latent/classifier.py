"""From the words and the trees of ended episodes to their labels' log-probabilities.

A binary TreeLSTM (Tai, Socher and Manning, 2015), which composes a whole batch level by level.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.packed import Packed
from rllib_parse.envs.latent.options import LatentModelOptions
from rllib_parse.envs.latent.task import Vocabulary
from rllib_parse.nn.interface import Batch
from rllib_parse.nn.transfer import Arrays, Preparing
from rllib_parse.utils.compiled import (
    jit,
    look_up,
    new_table,
    put,
)


class Plan(NamedTuple):
    """Nodes are numbered with the leaves first, and then by level. A subtree that recurs is one node."""

    children: Any  # [2 * inner nodes]: each one's left and right.
    levels: list[int]  # Where each level's inner nodes begin, and where the last one's end.
    roots: Any  # [texts]


def plan_of(leaves: np.ndarray, leaf_count: int, joins: np.ndarray, text_starts: np.ndarray) -> Plan:
    """`leaves` [words] has each word's leaf. `joins` [any, 2] has where a phrase's two children start."""
    children, levels, roots = _planned(leaves, leaf_count, joins, text_starts)
    return Plan(children, levels.tolist(), roots)


@jit(boundscheck=True)
def _planned(
    leaves: np.ndarray, leaf_count: int, joins: np.ndarray, text_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starting, most = leaves.astype(np.int64), leaf_count + len(joins)  # By word, the node that starts there.
    children, heights = np.empty((most, 2), np.int64), np.zeros(most, np.int64)
    known, count = new_table(len(joins)), leaf_count
    for join in range(len(joins)):
        left, right = starting[joins[join, 0]], starting[joins[join, 1]]
        node = look_up(known, left * most + right)
        if node < 0:
            node, count = count, count + 1
            put(known, left * most + right, node)
            children[node, 0], children[node, 1] = left, right
            heights[node] = 1 + max(heights[left], heights[right])
        starting[joins[join, 0]] = node
    ends = np.bincount(heights[:count]).cumsum()
    free, renumbered = ends.copy(), np.arange(count)
    ordered = np.empty(2 * (count - leaf_count), np.int64)
    for node in range(leaf_count, count):
        renumbered[node] = free[heights[node] - 1]
        free[heights[node] - 1] += 1
        for side in range(2):
            ordered[2 * (renumbered[node] - leaf_count) + side] = renumbered[children[node, side]]
    return ordered, ends - leaf_count, renumbered[starting[text_starts]]


class TreeLSTM(nn.Module):
    """From two children's hidden vectors, its gates are: output, input, forget left, forget right, update."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gates = nn.Linear(2 * size, 5 * size)
        with torch.no_grad():
            self.gates.bias[2 * size : 4 * size] += 0.5  # Long texts start out remembering.

    def forward(self, hidden: Tensor, cells: Tensor, plan: Plan) -> Tensor:
        """[texts, size]: the roots' hidden vectors, from the leaves' `hidden` and `cells` [leaves, size]."""
        nodes = _Compose.apply(hidden, cells, self.gates.weight, self.gates.bias, plan.children, plan.levels)
        return nodes.index_select(0, plan.roots)


class _Compose(torch.autograd.Function):
    """Autograd would copy the gradient of all the nodes at each level. This writes them in place."""

    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        leaf_hidden, leaf_cells, weight, bias, children, levels = arguments
        (leaves, size), count, transposed = leaf_hidden.shape, levels[-1], weight.T.contiguous()
        hidden, cells = (torch.cat([one, one.new_empty(count, size)]) for one in (leaf_hidden, leaf_cells))
        below, cells_below, gates, squashed = (hidden.new_empty(count, one, size) for one in (2, 2, 5, 1))
        for first, stop in pairwise(levels):
            own, level = children[2 * first : 2 * stop], gates[first:stop]
            inputs = torch.index_select(hidden, 0, own, out=below[first:stop].view(-1, size))
            kept = torch.index_select(cells, 0, own, out=cells_below[first:stop].view(-1, size))
            torch.addmm(bias, inputs.view(-1, 2 * size), transposed, out=level.view(-1, 5 * size))
            output, enter, left, right, update = level.unbind(1)
            update.mul_(2)  # tanh(x) is 2 * sigmoid(2x) - 1, and one sigmoid over the level is much faster.
            level.sigmoid_()
            cell = torch.mul(enter, update.mul_(2).sub_(1), out=cells[leaves + first : leaves + stop])
            cell.addcmul_(left, kept[::2]).addcmul_(right, kept[1::2])
            torch.tanh(cell, out=squashed[first:stop, 0])
            torch.mul(output, squashed[first:stop, 0], out=hidden[leaves + first : leaves + stop])
        context.kept = weight, children, levels, below, cells_below, gates, squashed[:, 0]
        return hidden

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        weight, children, levels, below, cells_below, gates, squashed = context.kept
        for_hidden, for_cells = gradients[0].clone(), torch.zeros_like(gradients[0])
        leaves, size = len(for_hidden) - len(gates), squashed.shape[1]
        output, enter, _, _, update = gates.unbind(1)
        # Each gate's slope, times what it multiplies. A level then needs only the gradients from above.
        for_gates = torch.addcmul(gates, gates, gates, value=-1)
        for_gates[:, 0].mul_(squashed)
        for_gates[:, 1].mul_(update)
        for_gates[:, 2:4].mul_(cells_below)
        torch.addcmul(enter, enter, update.square(), value=-1, out=for_gates[:, 4])
        through_cell = torch.addcmul(output, output, squashed.square(), value=-1)
        for first, stop in reversed(list(pairwise(levels))):
            own, level = children[2 * first : 2 * stop], for_gates[first:stop]
            from_above = for_hidden[leaves + first : leaves + stop]
            for_cell = for_cells[leaves + first : leaves + stop].addcmul(from_above, through_cell[first:stop])
            level[:, 0].mul_(from_above)
            level[:, 1:].mul_(for_cell[:, None])
            for_hidden.index_add_(0, own, (level.view(-1, 5 * size) @ weight).view(-1, size))
            for_cells.index_add_(0, own, (gates[first:stop, 2:4] * for_cell[:, None]).view(-1, size))
        flat = for_gates.view(-1, 5 * size)
        for_weight = flat.T @ below.view(-1, 2 * size)
        return for_hidden[:leaves], for_cells[:leaves], for_weight, flat.sum(0), None, None


class Classifier(Preparing):
    """For a pair it sees both roots, their product and their squared difference."""

    def __init__(self, vocabulary: Vocabulary, options: LatentModelOptions) -> None:
        super().__init__()
        size, self.trees, self.dropout = options.hidden_size, options.trees, options.dropout
        self.has_pairs = vocabulary.has_pairs
        # Words start small: a rare one's noise would outlast training, and large ones spoil searches.
        scale = min(0.3, max(0.1, 4 / len(vocabulary.words) ** 0.5))
        self.words = nn.Parameter(scale * torch.randn(len(vocabulary.words), size))
        self.symbol_axes = {"words": (0, tuple(vocabulary.words))}
        self.leaves = nn.Linear(size, 2 * size)
        if self.trees == "bag-of-words":  # With as many weights as a composer.
            self.bag = nn.Sequential(
                nn.Linear(size, 5 * size), nn.ReLU(), nn.Linear(5 * size, size), nn.Tanh()
            )
        else:
            self.composers = nn.ModuleList(TreeLSTM(size) for _ in range(1 + (self.trees == "bidirectional")))
        self.hidden = nn.Linear(4 * size if self.has_pairs else size, 2 * size)
        self.output = nn.Linear(2 * size, len(vocabulary.labels))

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        words, joins, states = *observations.sequences.values(), observations.states
        last = states.offsets[1:] - 1
        has_ended = states["ended"][last] > 0
        found: dict[str, Any] = {"episodes": np.flatnonzero(has_ended), "states": last[has_ended]}
        if not has_ended.any():
            return found
        lengths, first_lengths = words.sizes * has_ended, states["first_length"][last]
        firsts = lengths.cumsum() - lengths  # Among the words of the ended episodes.
        starts = np.stack([firsts, firsts + first_lengths][: 1 + self.has_pairs], 1)[has_ended].flatten()
        found["words"], leaves = np.unique(words["word"][has_ended[words.group]], return_inverse=True)
        if self.trees == "bag-of-words":
            return found | {"leaves": leaves, "starts": starts}
        built = [(joins.values[:, :2] + firsts[joins.group, None])[has_ended[joins.group]]]
        if self.trees == "bidirectional":
            middles = np.setdiff1d(np.arange(len(leaves)), starts)[::-1]
            built.append(np.stack([middles - 1, middles], 1))
        plans = (plan_of(leaves, len(found["words"]), one, starts)._asdict() for one in built)
        return found | {"plans": dict(enumerate(plans))}

    def forward(self, batch: Batch, word_vectors: Tensor) -> Tensor:
        """[ended episodes, labels]. There must be one at least."""
        inputs = self.prepared(batch)
        vectors = self.words.index_select(0, inputs["words"]) + word_vectors.index_select(0, inputs["words"])
        cells, gates = self.leaves(self._dropped(vectors)).chunk(2, 1)
        hidden = gates.sigmoid() * cells.tanh()
        if self.trees == "bag-of-words":
            sums = functional.embedding_bag(inputs["leaves"], hidden, inputs["starts"], mode="sum")
            sizes = inputs["starts"].diff(append=torch.full_like(inputs["starts"][:1], len(inputs["leaves"])))
            roots = self.bag(sums / sizes[:, None].sqrt())
        else:
            plans = zip(self.composers, inputs["plans"].values(), strict=True)
            roots = torch.stack([compose(hidden, cells, Plan(**plan)) for compose, plan in plans]).mean(0)
        if self.has_pairs:
            first, second = roots[::2], roots[1::2]
            roots = torch.cat([first, second, first * second, (first - second).square()], 1)
        return self.output(self._dropped(self.hidden(roots).relu())).log_softmax(1)

    def _dropped(self, values: Tensor) -> Tensor:
        return functional.dropout(values, self.dropout, self.training)

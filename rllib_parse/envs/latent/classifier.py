"""The classifier that rewards the parser: a binary TreeLSTM (Tai, Socher and Manning, 2015) and an MLP.

The trees of a batch are composed together, level by level, with one matrix product for each level.
"""

from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.packed import Packed
from rllib_parse.envs.latent.options import LatentModelOptions
from rllib_parse.envs.latent.task import Vocabulary
from rllib_parse.nn.interface import Batch
from rllib_parse.nn.transfer import Arrays, Preparing
from rllib_parse.utils.compiled import jit, look_up, new_table, put

ArrayT = TypeVar("ArrayT", np.ndarray, Tensor)


class CompositionPlan(NamedTuple, Generic[ArrayT]):
    """The order in which a batch of binary trees is composed.

    Nodes are numbered with the leaves first, and then by height. A subtree that recurs is a single node.
    """

    children: ArrayT  # [2 * inner nodes]: each inner node's left child, then its right child.
    levels: list[int]  # Offsets into the inner nodes: where each level begins, and where the last one ends.
    roots: ArrayT  # [texts]


def plan_composition(
    leaves: np.ndarray, leaf_count: int, joins: np.ndarray, text_starts: np.ndarray
) -> CompositionPlan[np.ndarray]:
    """Builds the composition plan of a batch of texts, whose words are concatenated.

    Args:
        leaves: Each word's leaf node, [words]. Occurrences of the same word may share a leaf.
        leaf_count: The number of leaf nodes.
        joins: For each phrase, bottom-up, the words at which its two children start, [phrases, 2].
        text_starts: The word at which each text starts, [texts].
    """
    children, levels, roots = _schedule_nodes(leaves, leaf_count, joins, text_starts)
    return CompositionPlan(children, levels.tolist(), roots)


@jit(boundscheck=True)
def _schedule_nodes(
    leaves: np.ndarray, leaf_count: int, joins: np.ndarray, text_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the fields of a `CompositionPlan`."""
    # Build the nodes, with a hash table to find a pair of children that has been composed already.
    max_nodes = leaf_count + len(joins)
    node_at_word = leaves.astype(np.int64)  # The largest node so far that starts at each word.
    children = np.empty((max_nodes, 2), np.int64)
    heights = np.zeros(max_nodes, np.int64)
    node_by_children = new_table(len(joins))
    node_count = leaf_count
    for join in range(len(joins)):
        left, right = node_at_word[joins[join, 0]], node_at_word[joins[join, 1]]
        key = left * max_nodes + right
        node = look_up(node_by_children, key)
        if node < 0:
            node = node_count
            node_count += 1
            put(node_by_children, key, node)
            children[node, 0], children[node, 1] = left, right
            heights[node] = 1 + max(heights[left], heights[right])
        node_at_word[joins[join, 0]] = node

    # Renumber the inner nodes with a counting sort by height.
    level_ends = np.bincount(heights[:node_count]).cumsum()
    next_id = level_ends.copy()
    new_ids = np.arange(node_count)
    sorted_children = np.empty(2 * (node_count - leaf_count), np.int64)
    for node in range(leaf_count, node_count):
        new_ids[node] = next_id[heights[node] - 1]
        next_id[heights[node] - 1] += 1
        for side in range(2):
            sorted_children[2 * (new_ids[node] - leaf_count) + side] = new_ids[children[node, side]]
    return sorted_children, level_ends - leaf_count, new_ids[node_at_word[text_starts]]


class TreeLSTM(nn.Module):
    """A binary TreeLSTM, whose gates are computed from the hidden vectors of a node's two children.

    The five blocks of `gates` are the output gate, the input gate, the left and right forget gates, and the
    candidate update.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gates = nn.Linear(2 * size, 5 * size)
        with torch.no_grad():
            self.gates.bias[2 * size : 4 * size] += 0.5  # A forget-gate bias, so that deep trees remember.

    def forward(self, hidden: Tensor, cells: Tensor, plan: CompositionPlan[Tensor]) -> Tensor:
        """Returns the roots' hidden vectors [texts, size], from the leaves' states [leaves, size]."""
        nodes = _Compose.apply(hidden, cells, self.gates.weight, self.gates.bias, plan.children, plan.levels)
        return nodes.index_select(0, plan.roots)


class _Compose(torch.autograd.Function):
    """The TreeLSTM recurrence, with an explicit backward pass.

    Autograd would copy the gradient of all the nodes at every level. This accumulates it in place.
    """

    @staticmethod
    def forward(
        ctx: Any,
        leaf_hidden: Tensor,
        leaf_cells: Tensor,
        weight: Tensor,
        bias: Tensor,
        children: Tensor,
        levels: list[int],
    ) -> Tensor:
        """Returns the hidden vectors of all the nodes, [leaves + inner nodes, size]."""
        leaf_count, size = leaf_hidden.shape
        inner_count = levels[-1]
        weight_t = weight.T.contiguous()
        hidden = torch.cat([leaf_hidden, leaf_hidden.new_empty(inner_count, size)])
        cells = torch.cat([leaf_cells, leaf_cells.new_empty(inner_count, size)])
        child_hidden = hidden.new_empty(inner_count, 2, size)
        child_cells = hidden.new_empty(inner_count, 2, size)
        gates = hidden.new_empty(inner_count, 5, size)
        tanh_cells = hidden.new_empty(inner_count, size)
        for first, stop in pairwise(levels):
            nodes = slice(leaf_count + first, leaf_count + stop)
            child_ids = children[2 * first : 2 * stop]
            inputs = torch.index_select(hidden, 0, child_ids, out=child_hidden[first:stop].view(-1, size))
            input_cells = torch.index_select(cells, 0, child_ids, out=child_cells[first:stop].view(-1, size))
            level_gates = gates[first:stop]
            torch.addmm(bias, inputs.view(-1, 2 * size), weight_t, out=level_gates.view(-1, 5 * size))
            output_gate, input_gate, forget_left, forget_right, update = level_gates.unbind(1)
            # tanh(x) = 2 * sigmoid(2x) - 1, and a single sigmoid over all five blocks is much faster.
            update.mul_(2)
            level_gates.sigmoid_()
            update.mul_(2).sub_(1)
            cell = torch.mul(input_gate, update, out=cells[nodes])
            cell.addcmul_(forget_left, input_cells[::2]).addcmul_(forget_right, input_cells[1::2])
            torch.tanh(cell, out=tanh_cells[first:stop])
            torch.mul(output_gate, tanh_cells[first:stop], out=hidden[nodes])
        ctx.intermediates = weight, children, levels, child_hidden, child_cells, gates, tanh_cells
        return hidden

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        weight, children, levels, child_hidden, child_cells, gates, tanh_cells = ctx.intermediates
        grad_hidden = grad_outputs[0].clone()
        grad_cells = torch.zeros_like(grad_outputs[0])
        leaf_count = len(grad_hidden) - len(gates)
        size = tanh_cells.shape[1]
        output_gate, input_gate, _, _, update = gates.unbind(1)

        # The local factors of all the levels are computed at once: each gate's derivative, times the value
        # that it gates. The loop then only has to multiply them by the gradients from the parents.
        grad_gates = torch.addcmul(gates, gates, gates, value=-1)
        grad_gates[:, 0].mul_(tanh_cells)
        grad_gates[:, 1].mul_(update)
        grad_gates[:, 2:4].mul_(child_cells)
        torch.addcmul(input_gate, input_gate, update.square(), value=-1, out=grad_gates[:, 4])
        hidden_per_cell = torch.addcmul(output_gate, output_gate, tanh_cells.square(), value=-1)  # dh/dc

        for first, stop in reversed(list(pairwise(levels))):
            nodes = slice(leaf_count + first, leaf_count + stop)
            child_ids = children[2 * first : 2 * stop]
            level_grad_hidden = grad_hidden[nodes]
            level_grad_cells = grad_cells[nodes].addcmul(level_grad_hidden, hidden_per_cell[first:stop])[
                :, None
            ]
            level_grad_gates = grad_gates[first:stop]
            level_grad_gates[:, 0].mul_(level_grad_hidden)
            level_grad_gates[:, 1:].mul_(level_grad_cells)
            grad_hidden.index_add_(
                0, child_ids, (level_grad_gates.view(-1, 5 * size) @ weight).view(-1, size)
            )
            grad_cells.index_add_(0, child_ids, (gates[first:stop, 2:4] * level_grad_cells).view(-1, size))

        flat_grad_gates = grad_gates.view(-1, 5 * size)
        grad_weight = flat_grad_gates.T @ child_hidden.view(-1, 2 * size)
        grad_bias = flat_grad_gates.sum(0)
        return grad_hidden[:leaf_count], grad_cells[:leaf_count], grad_weight, grad_bias, None, None


class Classifier(Preparing):
    """Predicts the label of each finished episode, from its words composed along its tree.

    For a pair of texts, the MLP sees both root vectors, their product and their squared difference. Two
    baselines change the composition: `bag-of-words` ignores the tree, and `bidirectional` averages it with a
    second TreeLSTM that runs from right to left.
    """

    def __init__(self, vocabulary: Vocabulary, options: LatentModelOptions) -> None:
        super().__init__()
        size = options.hidden_size
        self.trees = options.trees
        self.dropout = options.dropout
        self.has_pairs = vocabulary.has_pairs
        # Embeddings start small. A rare word's initial noise would outlast training, and large embeddings
        # harm the search for a parser.
        scale = min(0.3, max(0.1, 4 / len(vocabulary.words) ** 0.5))
        self.words = nn.Parameter(scale * torch.randn(len(vocabulary.words), size))
        self.symbol_axes = {"words": (0, tuple(vocabulary.words))}
        self.leaves = nn.Linear(size, 2 * size)
        if self.trees == "bag-of-words":  # It has as many weights as a TreeLSTM.
            self.bag = nn.Sequential(
                nn.Linear(size, 5 * size), nn.ReLU(), nn.Linear(5 * size, size), nn.Tanh()
            )
        else:
            directions = 2 if self.trees == "bidirectional" else 1
            self.composers = nn.ModuleList(TreeLSTM(size) for _ in range(directions))
        self.hidden = nn.Linear(4 * size if self.has_pairs else size, 2 * size)
        self.output = nn.Linear(2 * size, len(vocabulary.labels))

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """Computes on the host the indices that `forward` needs.

        `episodes` are the finished episodes, and `states` are their final states. If there are any, `words`
        has their distinct word ids, and `plans` has a composition plan for each TreeLSTM. A bag of words
        gets `leaves` and `starts` in place of `plans`.
        """
        words, joins = observations.sequences.values()
        states = observations.states
        last_states = states.offsets[1:] - 1
        has_ended = states["ended"][last_states] > 0
        finished = {"episodes": np.flatnonzero(has_ended), "states": last_states[has_ended]}
        if not has_ended.any():
            return finished

        # From here on, positions count only the words of the finished episodes.
        lengths = words.sizes * has_ended
        episode_starts = lengths.cumsum() - lengths
        text_starts = episode_starts[has_ended]
        if self.has_pairs:
            second_starts = text_starts + states["first_length"][finished["states"]]
            text_starts = np.stack([text_starts, second_starts], 1).flatten()
        word_ids, leaves = np.unique(words["word"][has_ended[words.group]], return_inverse=True)
        if self.trees == "bag-of-words":
            return {**finished, "words": word_ids, "leaves": leaves, "starts": text_starts}

        forests = [(joins.values[:, :2] + episode_starts[joins.group, None])[has_ended[joins.group]]]
        if self.trees == "bidirectional":  # Add right-branching trees.
            middles = np.setdiff1d(np.arange(len(leaves)), text_starts)[::-1]
            forests.append(np.stack([middles - 1, middles], 1))
        plans = [plan_composition(leaves, len(word_ids), forest, text_starts)._asdict() for forest in forests]
        return {**finished, "words": word_ids, "plans": dict(enumerate(plans))}

    def forward(self, batch: Batch, word_vectors: Tensor) -> Tensor:
        """Returns log-probabilities, [finished episodes, labels]. At least one episode must be finished.

        `word_vectors` are fixed pretrained vectors, which are added to the learned embeddings.
        """
        inputs = self.prepared(batch)
        vectors = self.words.index_select(0, inputs["words"]) + word_vectors.index_select(0, inputs["words"])
        cells, output_gates = self.leaves(self._apply_dropout(vectors)).chunk(2, 1)
        hidden = output_gates.sigmoid() * cells.tanh()
        if self.trees == "bag-of-words":
            leaves, starts = inputs["leaves"], inputs["starts"]
            sums = functional.embedding_bag(leaves, hidden, starts, mode="sum")
            lengths = starts.diff(append=torch.full_like(starts[:1], len(leaves)))
            roots = self.bag(sums / lengths[:, None].sqrt())
        else:
            roots_by_direction = [
                composer(hidden, cells, CompositionPlan(**plan))
                for composer, plan in zip(self.composers, inputs["plans"].values(), strict=True)
            ]
            roots = torch.stack(roots_by_direction).mean(0)
        if self.has_pairs:
            first, second = roots[::2], roots[1::2]
            roots = torch.cat([first, second, first * second, (first - second).square()], 1)
        return self.output(self._apply_dropout(self.hidden(roots).relu())).log_softmax(1)

    def _apply_dropout(self, values: Tensor) -> Tensor:
        return functional.dropout(values, self.dropout, self.training)

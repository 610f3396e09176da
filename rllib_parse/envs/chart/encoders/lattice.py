"""A network that reads a whole sentence under its grammar, and returns a vector for each cell of its lattice.

features/lattice_layout.py defines the terms. The network makes one pass over the words, from the last to the
first. It keeps no spans and no stack, so it can learn how promising a dotted rule is, but cannot parse.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.envs.chart.encoders.relations import WeightedRelations
from rllib_parse.nn.transfer import Arrays

WORD_RELATIONS = 24  # From a category to the tags of a word.
CHANNELS = 16  # Of the recurrence.
TABLE_WIDTH = 2 * CHANNELS
GATE_UNITS = 64
LINK_RELATIONS = 4  # From a category to those whose rules may join two adjacent words.
# The relations to a word's tags, to the start symbol at the end, for links, for feedback and for pairs.
RELATION_COUNTS = WORD_RELATIONS, WORD_RELATIONS, LINK_RELATIONS, CHANNELS, TABLE_WIDTH
LINK_SCALE = 27  # A link is a product of three small weights. This brings it to about their size.


def _log_scaled(values: Tensor) -> Tensor:
    """Returns logarithms of about unit size. A gate can then multiply and divide the values."""
    return (values + 1e-3).log() / 2 + 1.5


class LatticeNetwork(nn.Module):
    """Computes the tables of some sentences, from the fields of their `Lattices`."""

    def __init__(self) -> None:
        super().__init__()
        self.relations = WeightedRelations(sum(RELATION_COUNTS))
        self.gates = nn.Sequential(
            nn.Linear(2 * WORD_RELATIONS + LINK_RELATIONS + 1, GATE_UNITS),
            nn.ReLU(),
            nn.Linear(GATE_UNITS, 4 * CHANNELS),
            nn.Sigmoid(),
        )
        # The logit of the share of each channel that takes feedback.
        self.feedback_share = nn.Parameter(torch.tensor([4.0, -4.0]).repeat(CHANNELS // 2))

    def forward(self, lattices: Arrays) -> Tensor:
        """Returns the sentences' tables, end to end [rows, width]."""
        to_word, to_end, to_link, feedback, pairs = self.relations(lattices["stated"]).split(RELATION_COUNTS)
        gates = self.gates(self._category_inputs(lattices, to_word, to_end, to_link))
        cells = self._read_backwards(gates, feedback.permute(1, 2, 3, 0).contiguous(), lattices["items"])
        rows = [(cells + 1e-4).log() / 4 + 1, _log_scaled(pairs.permute(1, 2, 3, 0))]
        return torch.cat([part.reshape(-1, TABLE_WIDTH) for part in rows]).index_select(0, lattices["order"])

    def _category_inputs(self, lattices: Arrays, to_word: Tensor, to_end: Tensor, to_link: Tensor) -> Tensor:
        """Relates each category to the words around each boundary. Returns [boundaries, categories, any]."""
        parent, before_dot, after_dot, _ = lattices["items"]
        tags = 2 * lattices["tags"]
        marks = torch.cat([_related(to_end, tags[:1]), _related(to_word, tags[1:])])
        word_after, word_before = marks[:-1], marks[1:]

        # An open item links two words if they suit the symbols on each side of its dot.
        left = word_before[..., :LINK_RELATIONS].index_select(1, before_dot)
        right = word_after[..., LINK_RELATIONS : 2 * LINK_RELATIONS].index_select(1, after_dot)
        links = torch.zeros_like(word_after[..., :LINK_RELATIONS])
        links = links.index_add(1, parent, left * right * lattices["item_weights"], alpha=LINK_SCALE)
        links = torch.einsum("kscd,bsdk->bsck", to_link, links.unflatten(1, tags.shape[1:])).flatten(1, 2)

        is_end = torch.zeros_like(links[..., :1])
        is_end[0] = 2
        log_marks = _log_scaled(marks)
        return torch.cat([log_marks[:-1], log_marks[1:], _log_scaled(links), is_end], 2)

    def _read_backwards(self, gates: Tensor, feedback: Tensor, items: Tensor) -> Tensor:
        """Runs the gated recurrence, and returns the cells [boundaries, nodes, width].

        A cell has two halves. One is for a dot that is at the boundary. The other, which only open items
        have, is for a boundary within the symbol after the dot. A category has four gates. The first gives
        its own cell. The others say whether it begins at, goes on over, and ends at this boundary.
        """
        _, before_dot, after_dot, successor = items
        sentences, categories, _, channels = feedback.shape
        begins, goes_on, ends = gates[..., channels:].index_select(1, after_dot).chunk(3, 2)
        share = self.feedback_share.sigmoid()
        within = gates.new_zeros(len(after_dot), channels)
        all_at_dot, all_within = [], []
        steps = zip(gates[..., :channels], begins, goes_on, ends, strict=True)
        for boundary, (at_category, begin, go_on, end) in enumerate(steps):
            at_item = begin * within
            if boundary:  # Feedback: a category hears from the items that have a related one before the dot.
                messages = torch.zeros_like(at_category).index_add(0, before_dot, at_item)
                messages = (feedback * messages.view(sentences, 1, categories, channels)).sum(2)
                messages = messages / (messages.detach().amax(1, keepdim=True) + 1e-4)
                at_category = at_category * torch.addcmul(1 - share, share, messages.flatten(0, 1))
            at_dot = torch.cat([at_category, at_item])
            within = torch.addcmul(end * at_dot.index_select(0, successor), go_on, within)
            all_at_dot.append(at_dot)
            all_within.append(within)
        padded_within = functional.pad(torch.stack(all_within), (0, 0, sentences * categories, 0))
        return torch.cat([torch.stack(all_at_dot), padded_within], 2)


def _related(relations: Tensor, tags: Tensor) -> Tensor:
    """Returns how each category is related to each word's tags [words, sentences * categories, relations]."""
    return torch.einsum("kscd,wsd->wsck", relations, tags).flatten(1, 2)

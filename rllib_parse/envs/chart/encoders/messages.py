"""An encoder with no hand-made cues. It learns from the rules how categories relate, and asks the chart.

Relations are learnt as in Neural LP (Yang, Yang and Cohen, 2017): as products of soft choices among others.
"""

from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.options import inherited
from rllib_parse.core.packed import Packed, offsets_of
from rllib_parse.envs.chart.encoders.boundary import CUE_GROUPS, BoundaryEncoder, BoundaryOptions, CueGroup
from rllib_parse.envs.chart.features.boundary_inputs import AFTER, PLACES
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START
from rllib_parse.nn.interface import Term
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.sparse import sparse_product
from rllib_parse.nn.transfer import Arrays
from rllib_parse.utils.compiled import NONE, SOURCE, TARGET

LATER = PLACES  # One more kind of mark than `boundary_entries` has: the tags of the words after the next.
MARKS, CHANNELS, RELATIONS = LATER + 1, 8, 12
AHEAD, QUESTIONS = 3, 8  # See `_questions`.


def rule_relations(grammar: Grammar) -> Tensor:
    """[5, categories, categories]: the same; a first child; a last one; an only one; the next sibling."""
    size = len(grammar.categories)
    found = np.zeros((5, size + 1, size + 1), np.float32)  # The spare last place takes all words.
    found[0] = np.eye(size + 1)
    for lhs, rhs in grammar.rules:
        children = [min(symbol, size) for symbol in rhs]
        found[1, lhs, children[0]] = found[2, lhs, children[-1]] = 1
        found[3, lhs, children[0]] += len(rhs) == 1
        for left, right in pairwise(children):
            found[4, left, right] = 1
    return torch.from_numpy(found[:, :size, :size].clip(max=1))


def _any(counts: Tensor) -> Tensor:
    """A soft form of `counts > 0`."""
    return counts / (counts + 0.5)


class Relations(nn.Module):
    """Passes messages over the grammar. No weight belongs to a symbol, so it reads any grammar."""

    given: Tensor
    PRODUCTS, SQUARINGS = 2, 2

    def __init__(self, grammar: Grammar) -> None:
        super().__init__()
        self.register_buffer("given", rule_relations(grammar), persistent=False)
        sizes = [len(self.given) + RELATIONS * layer for layer in range(self.PRODUCTS + 2)]
        self.chained = weights(RELATIONS, sizes[0], scale=2)
        self.factors = nn.ParameterList(weights(2 * RELATIONS, 2 * size, scale=2) for size in sizes[1:-1])
        self.asked = weights(MARKS * CHANNELS, 2 * sizes[-1], scale=2)

    def forward(self) -> Tensor:
        """[marks * categories, categories * channels]: what each mark says of each category."""
        chains = torch.tensordot(self.chained.softmax(1).square(), self.given, 1)
        for _ in range(self.SQUARINGS):
            chains = _any(chains + chains @ chains)
        known = torch.cat([self.given, chains + self.given[0]])
        for choice in self.factors:
            left, right = self._chosen(choice, known).chunk(2)
            known = torch.cat([known, _any(left @ right)])
        size = known.shape[1]
        asked = self._chosen(self.asked, known).view(MARKS, CHANNELS, size, size)
        return asked.permute(0, 2, 3, 1).reshape(MARKS * size, -1)

    @staticmethod
    def _chosen(choice: Tensor, known: Tensor) -> Tensor:
        """Soft choices among the relations and their converses. Squaring silences those not chosen."""
        return torch.tensordot(choice.softmax(1).square(), torch.cat([known, known.transpose(1, 2)]), 1)


class MessageOptions(BoundaryOptions):
    without_cues: tuple[CueGroup, ...] = inherited(
        BoundaryOptions, "without_cues", lambda _: "with the encoder messages"
    )

    @property
    def has_cues(self) -> bool:
        return False


class MessageEncoder(BoundaryEncoder):
    """The boundary encoder without its cues. In their place, a candidate asks of each of its symbols how
    the marks at a boundary are related to it."""

    options_class = MessageOptions

    def __init__(self, grammar: Grammar, options: MessageOptions) -> None:
        super().__init__(grammar, options.model_copy(update={"without_cues": CUE_GROUPS}))
        size, self.category_count = options.hidden_size, len(grammar.categories)
        self.relations = Relations(grammar)
        self.answers = weights(QUESTIONS, MARKS * CHANNELS, size, scale=0.2)
        self.unanswered = weights(QUESTIONS, 3, size)  # No such symbol; unread; past the sentence's end.
        self._table: Tensor | None = None  # Kept while it acts, since the weights then stand still.
        rests = [(lhs, rhs[dot:]) for lhs, rhs in grammar.rules for dot in range(1, len(rhs) + 1)]
        # By item, and then for a scan: the left side; of the symbols to come, the last, a few, how many.
        self.parts = np.array(
            [
                (lhs, *(*rest[-1:], NONE)[:1], *(*rest, *[NONE] * AHEAD)[:AHEAD], len(rest))
                for lhs, rest in [*rests, (grammar.start, ())]
            ]
        )

    def train(self, mode: bool = True) -> Self:
        self._table = None
        return super().train(mode)

    def _load_from_state_dict(self, *arguments: object) -> None:  # type: ignore[override]
        self._table = None
        super()._load_from_state_dict(*arguments)  # type: ignore[arg-type]

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        inputs, sizes = dict(super().prepare(observations)), observations.states["words"] + 1
        firsts = offsets_of(sizes)[:-1]
        inputs["marks"] = self._marks(inputs["boundaries"], np.arange(sizes.sum()) - firsts.repeat(sizes))
        first, last = (one[observations.candidates.group] for one in (firsts, firsts + sizes - 1))
        past = 1 + observations.states["end_seen"][observations.candidates.group]
        rows, items = observations.candidates.values, self._items(observations.candidates.values)
        for number, (boundary, symbol) in enumerate(
            self._questions(items, first + rows[:, START], first + rows[:, END], last)
        ):
            is_category = (symbol >= 0) & (symbol < self.category_count)
            sites = np.where(boundary > last, past, 3 + boundary * self.category_count + symbol) * is_category
            is_asked = np.zeros(3 + inputs["boundary_count"] * self.category_count, bool)
            is_asked[sites] = is_asked[:3] = True
            at, category = np.divmod(np.flatnonzero(is_asked[3:]), self.category_count)
            places = (at[:, None] * MARKS + np.arange(MARKS)) * self.category_count + category[:, None]
            inputs[f"places{number}"], inputs[f"index{number}"] = places.ravel(), is_asked.cumsum()[sites] - 1
        return inputs

    def _items(self, rows: np.ndarray) -> np.ndarray:
        items = self.forms.first_item[rows[:, RULE]] + rows[:, DOT] - 1
        return np.where(rows[:, RULE] == NONE, NONE, items)

    def _questions(
        self, items: np.ndarray, start: np.ndarray, end: np.ndarray, last: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each candidate, a boundary and a symbol. The symbols to come are asked for a word apart."""
        lhs, final, *ahead, left = self.parts[items].T
        onward = [(end + place, symbol) for place, symbol in enumerate(ahead)]
        return [(start, lhs), (end + left, lhs), (last, lhs), (last, final), (end + left, final), *onward]

    def _marks(self, entries: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """[boundaries * marks, marks * categories], as `sparse_product` takes it."""
        entries = entries[entries[:, SOURCE] < PLACES * self.category_count]
        tags = entries[entries[:, SOURCE] >= AFTER * self.category_count]
        counts = positions[tags[:, TARGET]]
        later = tags.repeat(counts, 0)
        later[:, TARGET] -= 1 + np.arange(len(later)) - offsets_of(counts)[:-1].repeat(counts)
        later[:, SOURCE] += (LATER - AFTER) * self.category_count
        entries = np.concatenate([entries, later])
        entries[:, TARGET] = entries[:, TARGET] * MARKS + entries[:, SOURCE] // self.category_count
        return entries

    def more_terms(self, inputs: Arrays) -> list[Term]:
        if torch.is_grad_enabled():
            table = self.relations()
        else:
            table = self._table = self.relations() if self._table is None else self._table
        said = sparse_product(inputs["marks"], table, inputs["boundary_count"] * MARKS).view(-1, CHANNELS)
        places = [inputs[f"places{number}"] for number in range(QUESTIONS)]
        heard = _any(4 * said.index_select(0, torch.cat(places))).view(-1, MARKS * CHANNELS)
        terms = []
        for number, own in enumerate(heard.split([len(one) // MARKS for one in places])):
            rows = torch.cat([self.unanswered[number], own @ self.answers[number]])
            terms.append(Term(rows, inputs[f"index{number}"]))
        return terms

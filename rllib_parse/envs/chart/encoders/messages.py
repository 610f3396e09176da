"""The messages encoder, which has no hand-made cues.

It learns from the grammar's rules how categories are related, and applies those relations to the chart.
Unlike those of relations.py, they say only whether a pair is related, and not how often.
"""

from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.options import inherited
from rllib_parse.core.packed import Packed, offsets_of
from rllib_parse.envs.chart.encoders.boundary import CUE_GROUPS, BoundaryEncoder, BoundaryOptions, CueGroup
from rllib_parse.envs.chart.encoders.relations import soft_choices
from rllib_parse.envs.chart.features.boundary_inputs import AFTER, PLACES
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START
from rllib_parse.nn.interface import Term
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.sparse import sparse_product
from rllib_parse.nn.transfer import Arrays
from rllib_parse.utils.compiled import NONE, SOURCE, TARGET

# The kinds of mark at a boundary are the six groups of `boundary_entries`, and one more: the tags of all the
# words after the next.
LATER = PLACES
MARKS = LATER + 1
CHANNELS = 8  # The learned relations through which each kind of mark is read.
RELATIONS = 12  # The relations that each layer of `Relations` adds.
AHEAD = 3  # How many of the symbols after its dot a candidate asks about.
QUESTIONS = 5 + AHEAD  # See `MessageEncoder._questions`.
# The questions that the chart cannot answer: the symbol is no category, or the boundary is past the words
# read, before or after the sentence's end is seen.
NO_CATEGORY, PAST_WORDS_READ, UNANSWERED = 0, 1, 3


def rule_relations(grammar: Grammar) -> Tensor:
    """Returns the relations that the rules state [5, categories, categories].

    They are identity, first child, last child, only child and next sibling.
    """
    size = len(grammar.categories)
    relations = np.zeros((5, size + 1, size + 1), np.float32)  # The spare last index takes all words.
    identity, first_child, last_child, only_child, next_sibling = relations
    identity[:] = np.eye(size + 1)
    for lhs, rhs in grammar.rules:
        children = [min(symbol, size) for symbol in rhs]
        first_child[lhs, children[0]] = 1
        last_child[lhs, children[-1]] = 1
        if len(children) == 1:
            only_child[lhs, children[0]] = 1
        for left, right in pairwise(children):
            next_sibling[left, right] = 1
    return torch.from_numpy(relations[:, :size, :size].copy())


def _soft_any(counts: Tensor) -> Tensor:
    """Returns a differentiable form of `counts > 0`."""
    return counts / (counts + 0.5)


class Relations(nn.Module):
    """Learns relations between categories, by composing those that the rules state.

    No weight belongs to a symbol, so it reads any grammar.
    """

    stated: Tensor
    PRODUCTS = 2  # The layers that compose two relations.
    SQUARINGS = 2  # The steps towards a transitive closure. Each doubles the length of the paths.

    def __init__(self, grammar: Grammar) -> None:
        super().__init__()
        self.register_buffer("stated", rule_relations(grammar), persistent=False)
        counts = [len(self.stated) + RELATIONS * layer for layer in range(self.PRODUCTS + 2)]
        self.chained = weights(RELATIONS, counts[0], scale=2)
        self.factors = nn.ParameterList(weights(2 * RELATIONS, 2 * count, scale=2) for count in counts[1:-1])
        self.asked = weights(MARKS * CHANNELS, 2 * counts[-1], scale=2)

    def forward(self) -> Tensor:
        """Returns [marks * categories, categories * channels]: what each mark says of each category."""
        chains = torch.tensordot(self.chained.softmax(1).square(), self.stated, 1)
        for _ in range(self.SQUARINGS):
            chains = _soft_any(chains + chains @ chains)
        relations = torch.cat([self.stated, chains + self.stated[0]])
        for logits in self.factors:
            left, right = soft_choices(logits, relations).chunk(2)
            relations = torch.cat([relations, _soft_any(left @ right)])
        size = relations.shape[1]
        asked = soft_choices(self.asked, relations).view(MARKS, CHANNELS, size, size)
        return asked.permute(0, 2, 3, 1).reshape(MARKS * size, -1)


class MessageOptions(BoundaryOptions):
    """The options of the messages encoder, which has no cues to leave out."""

    without_cues: tuple[CueGroup, ...] = inherited(
        BoundaryOptions, "without_cues", lambda _: "with the encoder messages"
    )

    @property
    def has_cues(self) -> bool:
        return False


def _item_symbols(grammar: Grammar) -> np.ndarray:
    """Returns a row for each item, and a last one for a scan [items + 1, AHEAD + 3].

    A row has the left side. Of the symbols after the dot, it then has the last, the first `AHEAD`, and their
    number. NONE stands for a missing symbol.
    """
    items = [(lhs, rhs[dot:]) for lhs, rhs in grammar.rules for dot in range(1, len(rhs) + 1)]
    rows = []
    for lhs, remaining in [*items, (grammar.start, ())]:
        final = remaining[-1] if remaining else NONE
        padded = [*remaining, *[NONE] * AHEAD]
        rows.append([lhs, final, *padded[:AHEAD], len(remaining)])
    return np.array(rows)


class MessageEncoder(BoundaryEncoder):
    """The boundary encoder, with learned questions in place of its cues.

    A *question* pairs one of a candidate's symbols with a boundary. Its answer says how the marks at that
    boundary are related to the symbol.
    """

    options_class = MessageOptions

    def __init__(self, grammar: Grammar, options: MessageOptions) -> None:
        super().__init__(grammar, options.model_copy(update={"without_cues": CUE_GROUPS}))
        size = options.hidden_size
        self.category_count = len(grammar.categories)
        self.item_symbols = _item_symbols(grammar)
        self.relations = Relations(grammar)
        self.answers = weights(QUESTIONS, MARKS * CHANNELS, size, scale=0.2)
        self.unanswered = weights(QUESTIONS, UNANSWERED, size)
        # The output of `relations` is cached while acting, since the weights do not change then.
        self._cached_relations: Tensor | None = None

    def train(self, mode: bool = True) -> Self:
        self._cached_relations = None
        return super().train(mode)

    def _load_from_state_dict(self, *arguments: object) -> None:  # type: ignore[override]
        self._cached_relations = None
        super()._load_from_state_dict(*arguments)  # type: ignore[arg-type]

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """Adds the marks to the boundary encoder's inputs, and the indices of each question."""
        inputs = dict(super().prepare(observations))
        boundary_counts = observations.states["words"] + 1
        first_boundaries = offsets_of(boundary_counts)[:-1]
        positions = np.arange(boundary_counts.sum()) - first_boundaries.repeat(boundary_counts)
        inputs["marks"] = self._mark_entries(inputs["boundaries"], positions)

        state_of = observations.candidates.group
        first = first_boundaries[state_of]
        last = first + boundary_counts[state_of] - 1
        past_last = PAST_WORDS_READ + observations.states["end_seen"][state_of]
        questions = self._questions(observations.candidates.values, first, last)
        for number, (boundary, symbol) in enumerate(questions):
            # Each distinct pair of a boundary and a category is answered once.
            is_category = (symbol >= 0) & (symbol < self.category_count)
            keys = np.where(boundary > last, past_last, UNANSWERED + boundary * self.category_count + symbol)
            keys = np.where(is_category, keys, NO_CATEGORY)
            is_asked = np.zeros(UNANSWERED + inputs["boundary_count"] * self.category_count, bool)
            is_asked[:UNANSWERED] = True
            is_asked[keys] = True
            boundaries, categories = np.divmod(np.flatnonzero(is_asked[UNANSWERED:]), self.category_count)
            rows = (boundaries[:, None] * MARKS + np.arange(MARKS)) * self.category_count + categories[
                :, None
            ]
            inputs[f"rows{number}"] = rows.ravel()
            inputs[f"index{number}"] = is_asked.cumsum()[keys] - 1
        return inputs

    def _questions(
        self, candidates: np.ndarray, first: np.ndarray, last: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns the boundary and the symbol of each question, as arrays [candidates].

        `first` and `last` are the outer boundaries of each candidate's state. The questions suppose that
        each symbol after the dot takes one word.
        """
        rules = candidates[:, RULE]
        items = np.where(rules == NONE, NONE, self.forms.first_item[rules] + candidates[:, DOT] - 1)
        lhs, final, *ahead, symbols_left = self.item_symbols[items].T
        start, end = first + candidates[:, START], first + candidates[:, END]
        earliest_finish = end + symbols_left
        return [
            (start, lhs),
            (earliest_finish, lhs),
            (last, lhs),
            (last, final),
            (earliest_finish, final),
            *((end + distance, symbol) for distance, symbol in enumerate(ahead)),
        ]

    def _mark_entries(self, entries: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Returns the sparse matrix [boundaries * marks, marks * categories] of each boundary's marks.

        `entries` are those of `boundary_entries`, and `positions` has each boundary's position in its state.
        """
        entries = entries[entries[:, SOURCE] < PLACES * self.category_count]
        # The tags of the word after a boundary are LATER marks at all the boundaries before it.
        next_tags = entries[entries[:, SOURCE] >= AFTER * self.category_count]
        copies = positions[next_tags[:, TARGET]]
        later = next_tags.repeat(copies, 0)
        later[:, TARGET] -= 1 + np.arange(len(later)) - offsets_of(copies)[:-1].repeat(copies)
        later[:, SOURCE] += (LATER - AFTER) * self.category_count
        entries = np.concatenate([entries, later])
        entries[:, TARGET] = entries[:, TARGET] * MARKS + entries[:, SOURCE] // self.category_count
        return entries

    def _relation_table(self) -> Tensor:
        if torch.is_grad_enabled():
            return self.relations()
        if self._cached_relations is None:
            self._cached_relations = self.relations()
        return self._cached_relations

    def more_terms(self, inputs: Arrays) -> list[Term]:
        """Returns a term for each question."""
        mark_count = inputs["boundary_count"] * MARKS
        messages = sparse_product(inputs["marks"], self._relation_table(), mark_count).view(-1, CHANNELS)
        rows_by_question = [inputs[f"rows{number}"] for number in range(QUESTIONS)]
        replies = _soft_any(4 * messages.index_select(0, torch.cat(rows_by_question)))
        replies_by_question = replies.view(-1, MARKS * CHANNELS).split(
            [len(rows) // MARKS for rows in rows_by_question]
        )
        terms = []
        for number, question_replies in enumerate(replies_by_question):
            vectors = torch.cat([self.unanswered[number], question_replies @ self.answers[number]])
            terms.append(Term(vectors, inputs[f"index{number}"]))
        return terms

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
from rllib_parse.core.packed import Packed
from rllib_parse.envs.chart.encoders.boundary import CUE_GROUPS, BoundaryEncoder, BoundaryOptions, CueGroup
from rllib_parse.envs.chart.encoders.relations import soft_choices
from rllib_parse.envs.chart.features.questions import MARKS, QUESTIONS, UNANSWERED, Questions
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.nn.interface import Term
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.sparse import sparse_product
from rllib_parse.nn.transfer import Arrays

CHANNELS = 8  # The learned relations through which each kind of mark is read.
RELATIONS = 12  # The relations that each layer of `Relations` adds.
REPLY_MIDPOINT = 0.125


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


def _soft_any(counts: Tensor, midpoint: float = 0.5) -> Tensor:
    """Returns a differentiable form of `counts > 0`, which is a half at `midpoint`."""
    return counts / (counts + midpoint)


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
        """Returns [marks * categories * categories, channels]: what each mark says of each category."""
        chains = torch.tensordot(self.chained.softmax(1).square(), self.stated, 1)
        for _ in range(self.SQUARINGS):
            chains = _soft_any(chains + chains @ chains)
        relations = torch.cat([self.stated, chains + self.stated[0]])
        for logits in self.factors:
            left, right = soft_choices(logits, relations).chunk(2)
            relations = torch.cat([relations, _soft_any(left @ right)])
        size = relations.shape[1]
        asked = soft_choices(self.asked, relations).view(MARKS, CHANNELS, size, size)
        return asked.permute(0, 2, 3, 1).reshape(-1, CHANNELS)


class MessageOptions(BoundaryOptions):
    """The options of the messages encoder, which has no cues to leave out."""

    without_cues: tuple[CueGroup, ...] = inherited(
        BoundaryOptions, "without_cues", lambda _: "with the encoder messages"
    )

    @property
    def has_cues(self) -> bool:
        return False


class MessageEncoder(BoundaryEncoder):
    """The boundary encoder, with learned questions in place of its cues.

    features/questions.py says what a candidate asks.
    """

    options_class = MessageOptions

    def __init__(self, grammar: Grammar, options: MessageOptions) -> None:
        super().__init__(grammar, options.model_copy(update={"without_cues": CUE_GROUPS}))
        size = options.hidden_size
        self.questions = Questions(grammar, self.forms.first_item)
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
        """Adds the questions to the boundary encoder's inputs."""
        inputs = dict(super().prepare(observations))
        for number, question in enumerate(self.questions.inputs(observations, inputs["boundaries"])):
            inputs[f"question{number}"] = question
        return inputs

    def _relation_table(self) -> Tensor:
        if torch.is_grad_enabled():
            return self.relations()
        if self._cached_relations is None:
            self._cached_relations = self.relations()
        return self._cached_relations

    def more_terms(self, inputs: Arrays) -> list[Term]:
        """Returns a term for each question."""
        table = self._relation_table()
        terms = []
        for number, (answers, unanswered) in enumerate(zip(self.answers, self.unanswered, strict=True)):
            question = inputs[f"question{number}"]
            replies = sparse_product(question["replies"], table, question["count"] * MARKS)
            vectors = _soft_any(replies.view(-1, MARKS * CHANNELS), REPLY_MIDPOINT) @ answers
            terms.append(Term(torch.cat([unanswered, vectors]), question["index"]))
        return terms

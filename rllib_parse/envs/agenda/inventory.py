"""The searcher's vocabulary and symbols, and the conversion between a tree and its left-corner actions."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self, cast

import numpy as np

from rllib_parse.data.tokens import shape_of
from rllib_parse.data.tree import Tree
from rllib_parse.envs.agenda.transitions import ATTACH, CLOSE, END, FIRST_TAG, NOTHING, Symbols
from rllib_parse.envs.agenda.trees import base_label, is_preterminal

RESERVED_LABELS = ("", "attach", "close", "end")  # Of the symbols before `FIRST_TAG`.
# A phrase's head is its last child whose label starts like this, or else its first child.
HEAD_PREFIXES = {"NP": "NN", "NML": "NN", "NX": "NN", "ADJP": "JJ", "S": "VP", "SQ": "VP", "SINV": "VP"}
MIN_SPELLING_COUNT = 3  # A rarer word has no embedding of its own.
# A trained reader is shared with its vocabulary, so that keeps no address, handle or telephone number.
PERSONAL = re.compile(r"\w@|@\w|://|www\.|\w\.(?:com|org|edu|gov|net)\b|\d{3}[-.]\d{4}|\d{7}")


@dataclass(frozen=True)
class Inventory:
    """The words, labels and counts that were collected from the training trees.

    Attributes:
        words: The words that were trained on.
        spellings: What has an embedding: the frequent words in lower case, and the word shapes.
        tags: The refined part-of-speech tags.
        phrases: The refined labels of phrases.
        past_forms: By word in lower case, its counts as a past tense and as a passive participle.
        sisters: Rows of a phrase, a child or `NOTHING`, the next child or `CLOSE`, and their count.
    """

    words: list[str]
    spellings: list[str]
    tags: list[str]
    phrases: list[str]
    past_forms: dict[str, list[int]]
    sisters: list[list[int]]

    is_open = True  # An unknown word is read by its shape.

    @classmethod
    def from_trees(cls, trees: Sequence[Tree]) -> Self:
        """Collects the inventory of trees whose labels have been refined."""
        words = [word for tree in trees for word in tree.words() if not PERSONAL.search(word)]
        word_counts = Counter(map(str.lower, words))
        frequent_words = {word for word, count in word_counts.items() if count >= MIN_SPELLING_COUNT}
        nodes = [node for tree in trees for node in tree.subtrees()]
        inventory = cls(
            words=sorted(set(words)),
            spellings=sorted(frequent_words | set(map(shape_of, set(words)))),
            tags=sorted({node.label for node in nodes if is_preterminal(node)}),
            phrases=sorted({node.label for node in nodes if not is_preterminal(node)}),
            past_forms={},
            sisters=[],
        )

        past_forms: dict[str, list[int]] = {}
        sister_counts: Counter[tuple[int, int, int]] = Counter()
        for node in nodes:
            if not is_preterminal(node):
                phrase = inventory.symbol_of(node)
                children = [NOTHING, *map(inventory.symbol_of, _subtrees_below(node)), CLOSE]
                sister_counts.update((phrase, left, right) for left, right in pairwise(children))
            elif node.label in ("VBD", "VBN"):
                counts = past_forms.setdefault(node.words()[0].lower(), [0, 0])
                counts[0 if node.label == "VBD" else 1] += 1
        sisters = [[*triple, count] for triple, count in sister_counts.items()]
        return replace(inventory, past_forms=past_forms, sisters=sisters)

    @cached_property
    def word_numbers(self) -> dict[str, int]:
        return _numbered(self.words, first=0)

    @cached_property
    def labels(self) -> list[str]:
        """Each symbol's label."""
        return [*RESERVED_LABELS, *self.tags, *self.phrases]

    @cached_property
    def base_labels(self) -> list[str]:
        """Each symbol's label in the treebank, without its refinement."""
        return list(map(base_label, self.labels))

    @cached_property
    def symbols(self) -> Symbols:
        labels = self.base_labels
        takes_head = [
            [phrase in HEAD_PREFIXES and child.startswith(HEAD_PREFIXES[phrase]) for child in labels]
            for phrase in labels
        ]
        return Symbols(FIRST_TAG + len(self.tags), np.array(takes_head))

    @cached_property
    def _spelling_ids(self) -> dict[str, int]:
        return _numbered(self.spellings, first=1)

    @cached_property
    def _tag_ids(self) -> dict[str, int]:
        return _numbered(self.tags, first=FIRST_TAG)

    @cached_property
    def _phrase_ids(self) -> dict[str, int]:
        return _numbered(self.phrases, first=self.symbols.first_phrase)

    def encode_spellings(self, words: Iterable[str]) -> list[list[int]]:
        """Returns [words, 2]: the id of each word in lower case, and that of its shape. 0 is unknown."""
        ids = self._spelling_ids
        return [[ids.get(word.lower(), 0), ids.get(shape_of(word), 0)] for word in words]

    def action_name(self, action: int) -> str:
        label = self.labels[action]
        if action <= END:
            return label
        return f"read {label}" if action < self.symbols.first_phrase else f"project {label}"

    def symbol_of(self, node: Tree) -> int:
        ids = self._tag_ids if is_preterminal(node) else self._phrase_ids
        return ids[node.label]

    def actions_of(self, tree: Tree) -> list[int]:
        """Returns the left-corner derivation of a refined tree."""

        def derive(node: Tree) -> Iterator[int]:
            if is_preterminal(node):
                yield self.symbol_of(node)
                return
            for index, child in enumerate(_subtrees_below(node)):
                yield from derive(child)
                yield self.symbol_of(node) if index == 0 else ATTACH
            yield CLOSE

        return [*derive(tree), END]

    def stack_after(self, actions: Iterable[int], words: Sequence[str]) -> list[Tree]:
        """Returns the stack that the actions build, in the treebank's labels.

        It has the open phrases from the outermost, and then any finished constituent. After a whole
        derivation, it has just the sentence's tree.
        """
        stack: list[Tree] = []
        unread = iter(words)
        for action in actions:
            if action == ATTACH:
                constituent = stack.pop()
                label, children = stack.pop()
                stack.append(Tree(label, (*children, constituent)))
            elif action > END:
                child = next(unread) if action < self.symbols.first_phrase else stack.pop()
                stack.append(Tree(self.base_labels[action], (child,)))
        return stack


def _numbered(names: Iterable[str], first: int) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, first)}


def _subtrees_below(phrase: Tree) -> tuple[Tree, ...]:
    """Returns a phrase's children. In a refined tree every word has a tag, so none of them is a word."""
    return cast(tuple[Tree, ...], phrase.children)

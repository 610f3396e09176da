"""The searcher's words and symbols, and the way between a tree and its actions."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from rllib_parse.data.tokens import shape_of
from rllib_parse.data.tree import Tree
from rllib_parse.envs.agenda.transitions import ATTACH, CLOSE, END, NOTHING, Symbols
from rllib_parse.envs.agenda.trees import is_tag, plain

RESERVED = ("", "attach", "close", "end")
LEAST_SYMBOLS = 10  # A feature that is a size shares the symbols' table.
HEADS = {"NP": "NN", "NML": "NN", "NX": "NN", "ADJP": "JJ", "S": "VP", "SQ": "VP", "SINV": "VP"}
# A reader is passed on with its words, so it keeps no address, handle or telephone number.
PERSONAL = re.compile(r"\w@|@\w|://|www\.|\w\.(?:com|org|edu|gov|net)\b|\d{3}[-.]\d{4}|\d{7}")


@dataclass(frozen=True)
class Inventory:
    words: list[str]  # Those that were trained on.
    spellings: list[str]  # The shapes, and the words in lower case that have vectors of their own.
    tags: list[str]
    phrases: list[str]
    past_forms: dict[str, list[int]]  # By word in lower case, its uses as a past tense and as a passive.
    sisters: list[list[int]]  # A phrase, a child or `NOTHING`, the next child or `CLOSE`, and their count.

    is_open = True  # An unknown word is read by its shape.

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> Self:
        words = [word for tree in trees for word in tree.words() if not PERSONAL.search(word)]
        common = (word for word, count in Counter(map(str.lower, words)).items() if count > 2)
        tags, phrases = (
            sorted({node.label for tree in trees for node in tree.subtrees() if is_tag(node) == wanted})
            for wanted in (True, False)
        )
        spellings, past_forms = sorted({*common, *map(shape_of, set(words))}), dict[str, list[int]]()
        bare, sisters = cls(sorted(set(words)), spellings, tags, phrases, {}, []), Counter[tuple[int, ...]]()
        for node in (node for tree in trees for node in tree.subtrees()):
            if not is_tag(node):
                children = [NOTHING, *map(bare.symbol_of, node.children), CLOSE]
                sisters.update((bare.symbol_of(node), *two) for two in pairwise(children))
            elif node.label in ("VBD", "VBN"):
                past_forms.setdefault(node.words()[0].lower(), [0, 0])[node.label == "VBN"] += 1
        return replace(bare, past_forms=past_forms, sisters=[[*key, count] for key, count in sisters.items()])

    @cached_property
    def word_numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @cached_property
    def labels(self) -> list[str]:
        """By symbol."""
        return [*RESERVED, *self.tags, *self.phrases]

    @cached_property
    def plain_labels(self) -> list[str]:
        """By symbol, the treebank's label that it refines."""
        return list(map(plain, self.labels))

    @cached_property
    def symbols(self) -> Symbols:
        bare = self.plain_labels
        takes_head = [[child.startswith(HEADS.get(label, " ")) for child in bare] for label in bare]
        return Symbols(len(RESERVED) + len(self.tags), np.array(takes_head))

    @cached_property
    def _numbers(self) -> tuple[dict[str, int], ...]:
        firsts = (self.spellings, 1), (self.tags, len(RESERVED)), (self.phrases, self.symbols.first_phrase)
        return tuple({name: number for number, name in enumerate(*one)} for one in firsts)

    def spelt(self, words: Iterable[str]) -> list[list[int]]:
        """By word, the numbers of its spelling and of its shape, or 0."""
        return [[self._numbers[0].get(one, 0) for one in (word.lower(), shape_of(word))] for word in words]

    def action_name(self, action: int) -> str:
        verb = "" if action <= END else "read " if action < self.symbols.first_phrase else "project "
        return verb + self.labels[action]

    def symbol_of(self, node: Any) -> int:
        return self._numbers[1 if is_tag(node) else 2][node.label]

    def actions_of(self, tree: Tree) -> list[int]:
        def actions(node: Any) -> Iterator[int]:
            if is_tag(node):
                yield self.symbol_of(node)
                return
            for place, child in enumerate(node.children):
                yield from actions(child)
                yield ATTACH if place else self.symbol_of(node)
            yield CLOSE

        return [*actions(tree), END]

    def built_by(self, actions: Iterable[int], words: Sequence[str]) -> list[Tree]:
        """The open phrases from the outermost, and then any finished item, in the treebank's labels."""
        built: list[Tree] = []
        unread = iter(words)
        for action in actions:
            if action == ATTACH:
                item, (label, children) = built.pop(), built.pop()
                built.append(Tree(label, (*children, item)))
            elif action > END:
                child = next(unread) if action < self.symbols.first_phrase else built.pop()
                built.append(Tree(self.plain_labels[action], (child,)))
        return built

"""ListOps (Nangia and Bowman, 2018): nested lists of digits, such as `[MAX 2 [MIN 4 7 ] 0 ]`."""

import random
from collections.abc import Callable, Container, Iterator
from itertools import islice
from statistics import median
from typing import NamedTuple

from rllib_parse.data.downloads import fetch_corpus
from rllib_parse.envs.latent.example import REDUCED, SHIFTED, LabelledText, from_brackets
from rllib_parse.utils.files import read_text
from rllib_parse.utils.progress import waiting

OPERATORS: tuple[tuple[str, Callable[[list[int]], int]], ...] = (
    ("[MIN", min),
    ("[MAX", max),
    ("[MED", lambda values: int(median(values))),
    ("[SM", lambda values: sum(values) % 10),
)
NESTING_PROBABILITY = 0.25  # That an argument is a nested list, and not a digit.
MAX_DEPTH = 20


class SplitShape(NamedTuple):
    """How many examples a generated split has, and how long they are."""

    size: int
    min_words: int
    max_words: int


GENERATED_SPLITS = {  # By corpus, in the order in which they are generated.
    "sample": {
        "test": SplitShape(300, 1, 30),
        "validation": SplitShape(300, 1, 30),
        "train": SplitShape(6000, 1, 30),
    },
    "listops": {"validation": SplitShape(2000, 1, 1000), "train": SplitShape(90_000, 1, 100)},
    "listops-long": {"test": SplitShape(1000, 400, 1000)},
}


def read_listops(name: str, seed: int) -> list[LabelledText]:
    """Generates a ListOps corpus, with no expression in two splits. `listops` has the published test set."""
    examples = list(_published_test()) if name == "listops" else []
    rng = random.Random(f"{name} {seed}")
    with waiting("Generating ListOps"):
        for split, shape in GENERATED_SPLITS[name].items():
            expressions = _generate(rng, shape, excluded={example.text for example in examples})
            examples += [
                LabelledText(text, str(value), split, name, tree=tree)
                for text, value, tree in islice(expressions, shape.size)
            ]
    return examples


def _generate(
    rng: random.Random, shape: SplitShape, excluded: Container[str]
) -> Iterator[tuple[str, int, str]]:
    """Yields the text, value and tree of endless distinct expressions, drawn by the published rules."""
    seen = set()
    while True:
        words: list[str] = []
        actions: list[str] = []
        value = _append_list(rng.random, 1, shape.max_words, words, actions)
        if shape.min_words <= len(words) <= shape.max_words:
            text = " ".join(words)
            if text not in seen and text not in excluded:
                seen.add(text)
                yield text, value, "".join(actions)


def _append_list(
    uniform: Callable[[], float], depth: int, max_words: int, words: list[str], actions: list[str]
) -> int:
    """Appends a random list to `words` and its left-branching tree to `actions`, and returns its value.

    An expression stops nesting once it is past `max_words`, since the caller will reject it anyway.
    """
    name, operator = OPERATORS[int(uniform() * len(OPERATORS))]
    words.append(name)
    actions.append(SHIFTED)
    arguments = []
    for _ in range(2 + int(uniform() * 4)):
        if depth + 1 < MAX_DEPTH and len(words) <= max_words and uniform() < NESTING_PROBABILITY:
            arguments.append(_append_list(uniform, depth + 1, max_words, words, actions))
            actions.append(REDUCED)
        else:
            digit = int(uniform() * 10)
            arguments.append(digit)
            words.append(str(digit))
            actions.append(SHIFTED + REDUCED)
    words.append("]")
    actions.append(SHIFTED + REDUCED)
    return operator(arguments)


def _published_test() -> Iterator[LabelledText]:
    for line in read_text(fetch_corpus("listops") / "test_d20s.tsv").splitlines():
        label, *tokens = line.split()
        text, tree = from_brackets(tokens)
        yield LabelledText(text, label, "test", "listops", tree=tree)

"""ListOps (Nangia and Bowman, 2018): nested lists of digits, such as `[MAX 2 [MIN 4 7 ] 0 ]`."""

import random
from collections.abc import Callable, Container, Iterator
from itertools import islice
from statistics import median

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
OPERATOR_CHANCE, MOST_DEPTH = 0.25, 20
# By corpus: each split's size, and the least and the most words of its items.
GENERATED = {
    "sample": {"test": (300, 1, 30), "validation": (300, 1, 30), "train": (6000, 1, 30)},
    "listops": {"validation": (2000, 1, 1000), "train": (90_000, 1, 100)},
    "listops-long": {"test": (1000, 400, 1000)},
}


def read_listops(name: str, seed: int) -> list[LabelledText]:
    """No item is in two splits."""
    examples = list(_published_test()) if name == "listops" else []
    stream = random.Random(f"{name} {seed}")
    with waiting("Generating ListOps"):
        for split, (size, least, most) in GENERATED[name].items():
            items = generated(stream, least, most, {one.text for one in examples})
            examples += [
                LabelledText(text, str(value), split, name, tree=tree)
                for text, value, tree in islice(items, size)
            ]
    return examples


def generated(
    stream: random.Random, least: int, most: int, excluded: Container[str] = ()
) -> Iterator[tuple[str, int, str]]:
    """Distinct items, by the published rules: each one's text, value and tree."""
    seen = set()
    while True:
        words: list[str] = []
        actions: list[str] = []
        value = _add_list(stream.random, 1, most, words, actions)
        if least <= len(words) <= most and (text := " ".join(words)) not in seen and text not in excluded:
            seen.add(text)
            yield text, value, "".join(actions)


def _add_list(draw: Callable[[], float], depth: int, most: int, words: list[str], actions: list[str]) -> int:
    """Its tree branches to the left. An item that passes `most` words is cut short, and never used."""
    name, apply = OPERATORS[int(draw() * len(OPERATORS))]
    words.append(name)
    actions.append(SHIFTED)
    values = []
    for _ in range(2 + int(draw() * 4)):
        if depth + 1 < MOST_DEPTH and len(words) <= most and draw() < OPERATOR_CHANCE:
            values.append(_add_list(draw, depth + 1, most, words, actions))
            actions.append(REDUCED)
        else:
            values.append(int(draw() * 10))
            words.append(str(values[-1]))
            actions.append(SHIFTED + REDUCED)
    words.append("]")
    actions.append(SHIFTED + REDUCED)
    return apply(values)


def _published_test() -> Iterator[LabelledText]:
    for line in read_text(fetch_corpus("listops") / "test_d20s.tsv").splitlines():
        label, *tokens = line.split()
        text, tree = from_brackets(tokens)
        yield LabelledText(text, label, "test", "listops", tree=tree)

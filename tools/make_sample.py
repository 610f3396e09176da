"""Draws the `sample` corpus from a small seeded grammar.

    python tools/make_sample.py > rllib_parse/data/files/sample.mrg

Changing its output changes every result on `sample`.
"""

import random

from rllib_parse.data.tree import Tree

HEIGHTS = range(4, 9)
TREES_PER_HEIGHT = 300
MAX_WORDS = 12

# An alternative's number is its weight. A suffix after "/" picks a word list and is no part of the label.
PHRASES = {
    "S": "6 NP-SBJ VP | 1 NP-SBJ ADVP VP",
    "S/infinitive": "1 VP/to",
    "NP-SBJ": "5 PRP/subject | 2 NNP | 4 DT NN | 2 DT JJ NN | 1 PRP$ NN | 1 NNS | 1 JJ NNS | 1 CD NNS"
    " | 1 DT NN NN | 1 NP PP | 1 NP SBAR/relative",
    "NP": "2 PRP/object | 2 NNP | 5 DT NN | 2 DT JJ NN | 2 PRP$ NN | 2 NNS | 1 CD NNS | 2 NP/simple PP"
    " | 1 NP/simple CC NP/simple",
    "NP/simple": "3 DT NN | 1 NNS | 1 JJ NNS",
    "VP": "3 VBD/alone | 1 VBD/alone RB | 1 MD VB/alone | 5 VBD/object NP | 2 VBD/alone PP-LOC"
    " | 1 VBD/alone ADVP | 1 VBD/object NP PP-LOC | 2 VBD/link ADJP-PRD | 2 MD VP/bare"
    " | 1 VBD/link VP/passive | 2 VBD/clause SBAR | 1 VBD/want S/infinitive",
    "VP/bare": "2 VB/alone | 3 VB/object NP | 1 VB/alone PP-LOC",
    "VP/to": "1 TO VP/bare",
    "VP/passive": "1 VBN | 2 VBN PP",
    "PP": "1 IN NP",
    "PP-LOC": "1 IN NP",
    "ADVP": "1 RB",
    "ADJP-PRD": "3 JJ | 1 RB JJ",
    "SBAR": "2 IN/that S | 1 S",
    "SBAR/relative": "1 WHNP S/relative",
    "S/relative": "1 VP",
    "WHNP": "1 WDT",
}
WORDS = {
    "PRP/subject": "she he they we I it you",
    "PRP/object": "her him them us me it you",
    "PRP$": "her his their our my",
    "NNP": "Paris Monday Spain Venus April Oslo",
    "DT": "the the the a this that every",
    "CD": "two three nine forty",
    "NN": "horse barn river sailor garden letter engine teacher window bridge storm baker map light watch"
    " train lamp child kettle walk",
    "NNS": "horses boats letters children birds farmers maps lights trains clouds",
    "JJ": "old quiet small red heavy bright tired light narrow warm",
    "RB": "slowly often quietly never again nearly",
    "VBD/alone": "sighed fell raced waited slept moved turned laughed arrived stopped",
    "VBD/object": "saw found moved painted watched carried raced followed turned opened",
    "VBD/link": "was seemed looked",
    "VBD/clause": "said knew saw found thought",
    "VBD/want": "wanted tried hoped",
    "VB/alone": "wait sleep fall walk move train",
    "VB/object": "see find watch paint carry light move",
    "VBN": "moved painted found raced followed taken",
    "MD": "will could might must",
    "IN": "in near past with behind under by",
    "IN/that": "that",
    "WDT": "that which",
    "CC": "and or",
    "TO": "to",
}


def draw(symbol: str, rng: random.Random) -> Tree:
    """Returns a random tree whose root is `symbol`."""
    label = symbol.partition("/")[0]
    if symbol in WORDS:
        return Tree(label, tuple(rng.choices(WORDS[symbol].split())))
    alternatives = [alternative.split() for alternative in PHRASES[symbol].split("|")]
    weights = [int(alternative[0]) for alternative in alternatives]
    [chosen] = rng.choices(alternatives, weights)
    children = chosen[1:]
    return Tree(label, tuple(draw(child, rng) for child in children))


def sample_text() -> str:
    """Returns the corpus file's text, with `TREES_PER_HEIGHT` distinct sentences at each height."""
    rng = random.Random(0)
    by_height: dict[int, dict[tuple[str, ...], Tree]] = {height: {} for height in HEIGHTS}
    while any(len(trees) < TREES_PER_HEIGHT for trees in by_height.values()):
        tree = draw("S", rng)
        trees = by_height.get(tree.height())
        if trees is not None and len(trees) < TREES_PER_HEIGHT and len(tree.words()) <= MAX_WORDS:
            trees.setdefault(tree.words(), tree)
    lines = ["# Synthetic trees, drawn from the model-written grammar in tools/make_sample.py."]
    lines += ["# They are for trying the software, not for published figures."]
    lines += [str(tree) for trees in by_height.values() for tree in trees.values()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(sample_text(), end="")

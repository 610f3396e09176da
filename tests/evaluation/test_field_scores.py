"""Our EVALB and CoNLL scores, against the field's own programs."""

import io
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from udtools import udeval

import rllib_parse
from rllib_parse.core.metrics import summarise
from rllib_parse.core.play import play
from rllib_parse.core.references import random_player, reference_player
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_scores import evalb_tallies
from rllib_parse.envs.dependency.conllu import DependencyTree

EVALB = Path(sys.prefix, "bin/evalb")


def evalb_counts(folder, pairs):
    """By sentence that it accepts: matched, built and gold."""
    for name, trees in zip(("gold", "built"), zip(*pairs, strict=True), strict=True):
        (folder / name).write_text("".join(f"(TOP {tree})\n" for tree in trees))
    command = [EVALB, "-p", Path(sys.prefix, "COLLINS.prm"), folder / "gold", folder / "built"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    rows = [line.split() for line in lines if re.fullmatch(r"(\s+[\d.]+){12}", line)]
    return {int(row[0]) - 1: (int(row[5]), int(row[7]), int(row[6])) for row in rows if row[2] == "0"}


def reshaped(tree, rng):
    """The same words and tags, with some phrases removed, renamed or doubled."""
    if isinstance(tree.children[0], str):
        return [tree]
    children = tuple(subtree for child in tree.children for subtree in reshaped(child, rng))
    same = Tree(tree.label, children)
    ways = (
        [same],
        [same],
        children,
        [Tree("PRT", children)],
        [Tree("ADVP=1", (same,))],
        [Tree(tree.label, (same,))],
    )
    return list(ways[rng.integers(len(ways))])


@pytest.mark.skipif(not EVALB.exists(), reason="run tools/install-evalb")
def test_brackets_are_counted_as_evalb_counts_them(tmp_path):
    rng, stop = np.random.default_rng(0), Tree("PRN", (Tree(",", (",",)),))
    trees = [
        example.tree for example in rllib_parse.load_task(height=7, keep_punctuation=True).examples[:100]
    ]
    trees = [Tree("S", (stop, tree, Tree("ADVP", (Tree("RP", ("up",)), stop)))) for tree in trees]
    pairs = [(tree, Tree("S", tuple(reshaped(tree, rng)))) for tree in trees]
    theirs = evalb_counts(tmp_path, pairs)
    assert theirs == {number: evalb_tallies(*pair) for number, pair in enumerate(pairs)}
    assert sum(matched < gold for matched, _, gold in theirs.values()) > 50


def test_the_oracles_scores_at_height_5(open_corpus):
    env = rllib_parse.make_packed("rllib_parse/Height5-v0", corpus=open_corpus, split="test")
    oracle = env.task.family.baselines(env)["oracle"]
    assert (round(oracle["evalb_f1"], 3), round(oracle["f1"], 3)) == (0.939, 0.862)


@pytest.mark.parametrize("maker", [partial(reference_player, reference="suboptimal"), random_player])
def test_attachment_scores_are_the_conll_2018_scripts(tmp_path, maker):
    labels, rng, trees = ("nmod", "nmod:poss", "obl", "obl:tmod"), np.random.default_rng(0), []
    for size in rng.integers(1, 9, 80).tolist():
        heads = (0, *(int(rng.integers(1, word)) for word in range(2, size + 1)))
        words = tuple(f"w{number}" for number in rng.integers(99, size=size))
        trees.append(
            DependencyTree(
                words, ("X",) * size, ("X",) * size, heads, ("root", *rng.choice(labels, size - 1))
            )
        )
    (tmp_path / "a.conllu").write_text(gold := "".join(map(str, trees)))
    env = rllib_parse.make_packed("rllib_parse/Dependency-v0", corpus=tmp_path / "a.conllu", split="all")
    ours = summarise(play(env, partial(maker, rng=rng)), env.task.family.metrics)
    parsed = "".join(str(env.tree(slot)) for slot in range(len(trees)))
    theirs = udeval.evaluate(*(udeval.load_conllu(io.StringIO(text), "a", {}) for text in (gold, parsed)))
    assert (ours["conll_uas"], ours["conll_las"]) == pytest.approx(
        (100 * theirs["UAS"].f1, 100 * theirs["LAS"].f1)
    )
    assert ours["las"] < ours["conll_las"] < ours["conll_uas"]

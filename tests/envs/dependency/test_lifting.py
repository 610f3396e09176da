"""The pseudo-projective transform, and the environment that uses it."""

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rllib_parse
from rllib_parse.envs.dependency.conllu import DependencyTree, read_conllu
from rllib_parse.envs.dependency.lifting import MARK, lifted, lowered
from tests.envs.dependency.treebanks import CONLLU


def tree_of(heads, labels):
    return DependencyTree.untagged(["w"] * len(heads))._replace(heads=tuple(heads), labels=tuple(labels))


@st.composite
def trees(draw):
    """Any tree, in which each word has a label of its own."""
    order = draw(st.permutations(range(1, draw(st.integers(1, 12)) + 1)))
    heads = {word: draw(st.sampled_from(order[:index])) if index else 0 for index, word in enumerate(order)}
    return tree_of([heads[word] for word in sorted(heads)], [f"r{word}" for word in sorted(heads)])


def ancestors(tree, word):
    head = tree.heads[word - 1]
    return [head, *ancestors(tree, head)] if head else []


@given(trees())
def test_lifting_gives_a_projective_tree_and_moves_words_only_up(tree):
    projective = lifted(tree)
    assert projective.is_projective() and (projective == tree) == tree.is_projective()
    for word, (head, label) in enumerate(zip(projective.heads, projective.labels, strict=True), 1):
        assert head == 0 or head in ancestors(tree, word)
        assert (MARK in label) == (head != tree.heads[word - 1])


@given(trees(), st.data())
def test_lowering_any_marks_leaves_a_tree(tree, data):
    marks = st.sampled_from(["", *(MARK + label for label in tree.labels)])
    labels = [
        label + data.draw(marks) * (head > 0) for head, label in zip(tree.heads, tree.labels, strict=True)
    ]
    result = lowered(tree._replace(labels=tuple(labels)))
    assert read_conllu(str(result), "result")[0].tree().labels == tree.labels


def test_an_extraposed_phrase_goes_up_and_comes_back():
    # A hearing is scheduled on the issue today
    heads = [2, 4, 4, 0, 7, 7, 2, 4]
    tree = tree_of(heads, ["det", "nsubj:pass", "aux", "root", "case", "det", "nmod", "obl"])
    projective = lifted(tree)
    assert projective.heads == (2, 4, 4, 0, 7, 7, 4, 4) and projective.labels[6] == "nmod lifted from nsubj"
    assert lowered(projective) == tree


@pytest.mark.parametrize("crossing", [False, True])
def test_the_oracle_makes_a_crossing_arc_only_with_the_option(tmp_path, crossing):
    (tmp_path / "a.conllu").write_text(3 * CONLLU, encoding="utf-8")
    keywords = {"corpus": tmp_path / "a.conllu", "shares": "1/0/0", "crossing": crossing}
    env = gym.make("rllib_parse/Dependency-v0", **keywords).unwrapped
    _, info = env.reset(options={"index": 1})
    while not info:
        *_, info = env.step(env.oracle_actions()[-1])
    assert (read_conllu(info["parse"], "parse")[0].tree().heads == (2, 0, 1)) == crossing
    assert info["return"] == (0 if crossing else -1) and MARK not in info["parse"]
    oracle = rllib_parse.stats(env="dependency", **keywords)["baselines"]["oracle"]
    assert oracle["las"] == (100 if crossing else 87.5) and oracle["non_projective"] == 3

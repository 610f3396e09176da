import json
from collections import Counter

import nltk
import pytest

import rllib_parse
from rllib_parse import InputError, Task, load_task
from rllib_parse.core.splits import split_of
from rllib_parse.data.brackets import read_treebank
from rllib_parse.data.downloads import SAMPLE
from rllib_parse.data.treebank_transforms import normalise
from tools.make_sample import sample_text

TREEBANK = """
( (S (NP-SBJ-1 (PRP a)) (VP (VBD x) (NP (-NONE- *T*-1))) (. .)))
( (S (NP-SBJ=2 (PRP a)) (VP (VBD x))))
( (S (NP-SBJ (PRP b)) (ADVP (RB y)) (VP (VBD x))))
( (S (NP-SBJ (PRP c)) (VP (VBD x) (NP-TMP (NN z)))))
( (S (INTJ (UH d)) (VP (VBD x))))
( (FRAG (NP-SBJ (PRP e)) (VP (VBD x))))
( (S (NP-SBJ (PRP f))) (S (VP (VBD x))))
( (CODE <TURN>))
"""


@pytest.fixture
def treebank(tmp_path):
    (tmp_path / "trees.mrg").write_text(TREEBANK)
    return tmp_path


def test_normalising():
    [tree] = read_treebank("(ROOT (S (`` ``) (NP-SBJ-1=3 (-NONE- *)) (VP=2 (VB Go) (SU /)) (. !)))", "").trees
    assert str(normalise(tree)) == "(S (VP (VB Go)))"
    assert str(normalise(tree, keep_punctuation=True)) == "(S (`` ``) (VP (VB Go)) (. !))"


@pytest.mark.parametrize(
    ("options", "first_words"),
    [
        ({}, "ab"),
        ({"height": 5}, "c"),
        ({"max_height": 5}, "abc"),
        ({"max_height": 5, "adjuncts": False}, "a"),
        ({"max_words": 2}, "a"),
        ({"first_child": "any"}, "abd"),
        ({"roots": ["S", "FRAG"]}, "abe"),
        ({"keep_punctuation": True}, "aab"),
        ({"strip_function_tags": True}, "ab"),
    ],
)
def test_selecting(treebank, options, first_words):
    assert "".join(example.words[0] for example in load_task(treebank, **options).examples) == first_words


def test_function_tags_can_be_stripped(treebank):
    assert (
        str(load_task(treebank, strip_function_tags=True).examples[0].tree) == "(S (NP (PRP a)) (VP (VBD x)))"
    )


def test_each_of_several_roots_can_finish(treebank):
    [row] = rllib_parse.parse(
        "e x", grammar=load_task(treebank, roots="any", first_child="INTJ", max_height=4).grammar
    )
    assert row["tree"] is None
    baselines = rllib_parse.stats(treebank, roots="any")["baselines"]
    assert baselines["oracle"]["unfinished"] == 0
    [row] = rllib_parse.parse("b y x", grammar=load_task(treebank, roots="any").grammar)
    assert row["tree"] == "(S (NP-SBJ (PRP b)) (ADVP (RB y)) (VP (VBD x)))"


def test_an_empty_selection_or_split_explains_itself(treebank):
    counts = r"2 for empty or several roots, 1 for root label, 1 for first child, .*"
    with pytest.raises(InputError, match=counts + r"4 for height.*: 4 \(3\), 5 \(1\)"):
        load_task(treebank, height=9)
    with pytest.raises(InputError, match=r"the test split .* is empty \(2 train.*" + counts + r"4 \(3\)"):
        load_task(treebank, shares="1/0/0").indices("test")


def test_splits_follow_the_words_the_shares_and_the_seed():
    sentences = [(f"w{index}",) for index in range(5000)]
    usual, papers, other = (
        [split_of(words, shares, seed) for words in sentences]
        for shares, seed in [((80, 10, 10), 0), ((0.9, 0, 0.1), 0), ((80, 10, 10), 1)]
    )
    assert Counter(usual) == pytest.approx({"train": 4000, "validation": 500, "test": 500}, rel=0.12)
    assert papers == [split.replace("validation", "train") for split in usual]
    assert other != usual


def test_released_splits_do_not_move(task):
    assert task.split_sizes() == {"train": 239, "validation": 30, "test": 31}


def test_a_task_survives_json(task):
    assert Task.from_json(json.loads(json.dumps(task.to_json()))) == task


def test_the_sample_is_what_its_grammar_draws_at_nltks_heights():
    assert SAMPLE.read_text() == sample_text()
    for height in range(4, 9):
        examples = load_task(height=height).examples
        assert Counter(nltk.Tree.fromstring(str(example.tree)).height() for example in examples) == {
            height: 300
        }

import pytest

from rllib_parse import Grammar, InputError, load_task
from rllib_parse.data.tokens import shape_of
from rllib_parse.data.tree import Tree


def tags_of(grammar, word):
    return {grammar.names[lhs] for lhs, rhs in grammar.rules if rhs == tuple(grammar.encode([word]))}


def test_unknown_words_take_the_open_tags_of_their_shape():
    def sentence(noun, verb):
        return Tree("S", (Tree("DT", ("the",)), Tree("NN", (noun,)), Tree("VBD", (verb,))))

    trees = [
        sentence("dog", "walked"),
        sentence("cat", "jumped"),
        sentence("shed", "fell"),
        sentence("shed", "fell"),
    ]
    grammar = Grammar.induce(trees, open_vocabulary=True)
    assert [tags_of(grammar, word) for word in ("the", "blicked", "wug", "walked")] == [
        {"DT"},
        {"VBD"},
        {"NN"},
        {"VBD"},
    ]
    assert tags_of(grammar, "1984") == {"NN", "VBD"}  # A shape that was never seen takes any open tag.
    assert tags_of(grammar, "shed") == {"NN", "VBD"}  # So rare a word may have its shape's tag too.
    assert "dog" not in grammar.words
    assert tags_of(Grammar.induce(trees), "blicked") == set()
    assert tags_of(Grammar.induce(trees * 2, open_vocabulary=True), "wug") == {"DT", "NN", "VBD"}


def test_shapes():
    words = ["Paris", "NATO", "3.5", "B52", "§", "well-meaning", "is", "glass"]
    assert [shape_of(word)[1:-1] for word in words] == [
        *("capital -s", "upper word", "plain number", "mixed number", "other signs"),
        *("lower hyphenated -ing", "lower word", "lower -ss"),
    ]


def test_held_out_trees_shape_nothing(tmp_path):
    whole = load_task("sample", height=5, grammar_from="train")
    train = [str(example.tree) for example in whole.examples if example.split == "train"]
    (tmp_path / "train.mrg").write_text("\n".join(train))
    assert load_task(tmp_path / "train.mrg", height=5, grammar_from="train").grammar == whole.grammar
    assert load_task(tmp_path / "train.mrg", height=5).grammar != load_task("sample", height=5).grammar
    with pytest.raises(InputError, match="gives no grammar"):
        load_task("sample", grammar_from="train", shares="0/0/1")

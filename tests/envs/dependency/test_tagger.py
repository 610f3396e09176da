from rllib_parse.envs.dependency.conllu import DependencyTree
from rllib_parse.envs.dependency.tagger import Tagger


def tree(text):
    return DependencyTree(*zip(*(word.split("/") for word in text.split()), strict=True))


TRAIN = ["the/DET/DT watch/NOUN/NN stopped/VERB/VBD", "they/PRON/PRP watch/VERB/VBP the/DET/DT sea/NOUN/NN"]
TAGGER = Tagger.train([tree(text) for text in TRAIN])


def test_context_decides_an_ambiguous_word_and_shape_an_unknown_one():
    assert TAGGER.tagged(tree("they/_/_ watch/_/_ the/_/_ watch/_/_")).xpos == ("PRP", "VBP", "DT", "NN")
    tagger = Tagger.train([tree("stopped/VERB/VBD"), tree("slowly/ADV/RB")])
    assert [tagger.tagged(tree(f"{word}/_/_")).xpos for word in ("zorbed", "zorbly")] == [("VBD",), ("RB",)]


def test_given_tags_stay_and_steer_the_rest():
    assert TAGGER.tagged(tree("the/_/_ watch/VERB/_ sea/ODD/_")).upos == ("DET", "VERB", "ODD")
    assert TAGGER.tagged(tree("watch/VERB/_")).xpos == ("VBP",)
    assert TAGGER.tagged(tree("watch/NOUN/_")).xpos == ("NN",)


def test_a_column_that_training_left_blank_stays_blank():
    tagger = Tagger.train([tree("the/DET/_ sea/NOUN/_")])
    assert tagger.tagged(tree("sea/_/_")) == tree("sea/NOUN/_")

import nltk
import pytest

from rllib_parse import Grammar, InputError, InputWarning
from rllib_parse.data.tree import Tree
from tests.envs.chart.grammars import started, take


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S -> A 'b'\nA -> 'a' |", "A has an empty rule"),
        ("S -> 'a'\nS => 'b'", "line 2"),
        ("S -> D 'b'\nD -> 'the' | ''", "line 2: D has an empty rule"),
        ("S -> D 'b'\nD -> 'the' | ε", "line 2: D has an empty rule"),
        ("S -> 'a' [0.9]", "the weights of S sum to 0.9"),
        ("S -> 'a' [1] | 'b'", "S -> 'b' has no weight"),
        ("S -> 'a' [1.5] | 'b' [-0.5]", "line 1: .* from 0 to 1"),
        ("S -> 'a' [nan]", "line 1: .* from 0 to 1"),
        ("S -> 'a' [0.5] 'b' [0.5]", "line 1: .* ends its rule"),
        ("S -> 'a' [0.5", "line 1: .* A weight is like"),
        ("S -> 'a", "line 1: .* a pair of quotes"),
        ("", "not a grammar"),
        ("[S -> 'a' [0.5], S -> 'b' [0.5]]", "a Python list"),
        ("%start X\nS -> 'a'", "start symbol X has no rule"),
    ],
)
def test_a_bad_grammar_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        Grammar.from_text(text)


CLEAN = "S -> NP VP\nNP -> 'the' 'horse' | \"it's\"\nVP -> '#'"


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("VP\n", "VP  # the 'main' rule\n"),
        CLEAN.replace(" -> ", "->"),
        "% start S\n" + CLEAN,
        "# -> means 'rewrites as'\n#S -> 'a'\n" + CLEAN + "\n%start  S # the root",
        CLEAN.replace("->", "→"),
        CLEAN.replace("->", "-->"),
        CLEAN.replace("'the'", "\u2018the\u2019").replace('"it\'s"', "\u201cit's\u201d"),
        CLEAN.replace(" | ", "\n   | "),
        CLEAN.replace(" | ", " | \\\n  "),
        CLEAN.replace(" ", "\u00a0"),
    ],
)
def test_a_grammar_is_read_as_people_type_it(typed):
    assert Grammar.from_text(typed) == Grammar.from_text(CLEAN)


def test_treebank_tags_and_bar_levels_are_categories():
    grammar = Grammar.from_text("S -> PRP$ N' -LRB- .\nPRP$ -> 'a'\nN' -> 'b'\n-LRB- -> '('\n. -> '.'")
    assert set(grammar.categories) == {"S", "PRP$", "N'", "-LRB-", "."}


@pytest.mark.parametrize(
    "binarising", [None, {}, {"factor": "left"}, {"horzMarkov": 1, "vertMarkov": 1}], ids=str
)
@pytest.mark.parametrize("is_weighted", [True, False])
def test_a_grammar_is_read_as_nltk_prints_it(binarising, is_weighted):
    tree = nltk.Tree.fromstring(
        "(S (`` ``) (NP (# #) (CD 5) (-LRB- -LRB-) (PRP$ its) (-RRB- -RRB-)) (, ,) ('' '')"
        " (VP (VBZ 's) (ADVP|PRT up) (QP (CD 6) (# #))) (. .))"
    )
    if binarising is not None:
        tree.chomsky_normal_form(**binarising)
    start, productions = nltk.Nonterminal("S"), tree.productions()[::-1]
    theirs = nltk.induce_pcfg(start, productions) if is_weighted else nltk.CFG(start, productions)
    ours = Grammar.from_text(str(theirs))
    assert ours.names[ours.start] == "S"
    assert {tuple(ours.names[symbol] for symbol in (lhs, *rhs)) for lhs, rhs in ours.rules} == {
        tuple(map(str, (rule.lhs(), *rule.rhs()))) for rule in theirs.productions()
    }
    assert not is_weighted or ours.weights == pytest.approx([rule.prob() for rule in theirs.productions()])


def test_a_bar_still_parts_categories_in_angle_brackets_and_a_hash_still_begins_comments():
    assert len(Grammar.from_text("<S> -> <A>|<B>\n<A> -> 'a'\n<B> -> 'b'").rules) == 4
    grammar = Grammar.from_text("# money\nS -> # N [1] # a price\n# -> '#' [1]\nN -> '5' [1]")
    assert set(grammar.categories) == {"S", "#", "N"} and len(grammar.rules) == 3


def test_an_unquoted_word_is_pointed_out():
    with pytest.warns(InputWarning, match="no rule for dog"):
        Grammar.from_text("S -> 'the' dog")


def test_a_word_is_not_the_category_of_the_same_spelling():
    grammar = Grammar.induce([Tree("S", (Tree("A", ("S",)),))])
    assert grammar.encode(["S"])[0] != grammar.start
    assert len(grammar.rules) == 2


def test_an_edge_is_offered_once_as_its_first_pair():
    env, _ = started("S -> A B\nA -> 'a'\nB -> 'b' | C\nC -> 'b'", "a b")
    take(
        env,
        "scan",
        "scan",
        "[1:2] C -> b *",
        "[1:2] B -> C *",
        "[1:2] B -> b *",
        "[0:1] A -> a *",
        "[0:1] S -> A * B",
    )
    [action] = [action for action in env.licensed_actions().values() if action.kind == "complete"]
    assert list(map(str, action.sources)) == ["[0:1] S -> A * B", "[1:2] B -> C *"]


def test_a_later_analysis_replaces_an_earlier_one():
    env, _ = started("S -> A\nA -> 'a' | C\nC -> 'a'", "a")
    info = take(env, "scan", "[0:1] A -> a *", "[0:1] C -> a *", "[0:1] A -> C *", "[0:1] S -> A *")[4]
    assert info["parse"] == "(S (A (C a)))"


def test_the_tree_is_read_around_a_cycle():
    env, _ = started("S -> A\nA -> 'a' | B\nB -> A", "a")
    info = take(env, "scan", "[0:1] A -> a *", "[0:1] B -> A *", "[0:1] A -> B *", "[0:1] S -> A *")[4]
    assert info["parse"] == "(S (A (B (A a))))"

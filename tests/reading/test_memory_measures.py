"""Embedding depth, entropy reduction, the locality costs, and sentences that are not finished."""

import numpy as np
import pytest

from rllib_parse import InputError
from rllib_parse.data.stimuli import Stimulus, split_into_sentences
from rllib_parse.data.tree import Tree
from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.transitions import END, WIDTH, apply_action
from rllib_parse.envs.agenda.trees import refined
from rllib_parse.reading.locality import locality_costs
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.readers.heads import dependency_parse
from rllib_parse.reading.readers.search.depth import embedding_depths, embedding_rules
from rllib_parse.reading.rows import ItemReading, read_items
from rllib_parse.reading.structure import add_locality_costs, add_node_counts, likeliest_analyses
from tests.envs.chart.test_reading_variants import tree_of
from tests.reading.test_reading import EXAMPLES, HORSE, RACED, column

WHO = "(WHNP (WP who))"


def the(noun, label="NP"):
    return f"({label} (DT the) (NN {noun}))"


def relative(noun, clause, label="NP-SBJ", filler=WHO):
    return f"({label} {the(noun)} (SBAR {filler} {clause}))"


TO_THE_EDITOR = f"(PP (IN to) {the('editor')})"
HOPED = "(VP (VBD hoped) (PP (IN for) (NP (DT a) (JJ good) (NN story))))"
DISLIKED = f"(VP (VBD disliked) {the('editor')})"
SENT_SUBJECT_GAP = f"(S (VP (VBD sent) {the('photographer')} {TO_THE_EDITOR}))"
SENT_OBJECT_GAP = f"(S {the('photographer', 'NP-SBJ')} (VP (VBD sent) {TO_THE_EDITOR}))"
ATTACKED = f"(S {the('senator', 'NP-SBJ')} (VP (VBD attacked)))"


def doubly_nested(subject):
    senator = relative("senator", f"(S (NP-SBJ {subject}) (VP (VBD met)))")
    return f"(S {relative('reporter', f'(S {senator} (VP (VBD attacked)))')} {DISLIKED})"


def costs_of(text):
    return locality_costs(refined_to_base(tree_of(text))).T.tolist()


def refined_to_base(tree):
    """Drops the function tags, as a reader's trees have none."""
    children = tuple(child if isinstance(child, str) else refined_to_base(child) for child in tree.children)
    return Tree(tree.label.removesuffix("-SBJ"), children)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"(S {relative('reporter', SENT_SUBJECT_GAP)} {HOPED})", "0 1 0 1 0 1 1 0 1 4 0 0 0 1"),
        (f"(S {relative('reporter', SENT_OBJECT_GAP)} {HOPED})", "0 1 0 0 1 3 0 0 1 4 0 0 0 1"),
        (f"(S {relative('reporter', ATTACKED)} {DISLIKED} (. .))", "0 1 0 0 1 3 3 0 1 0"),
        (f"(S {relative('reporter', ATTACKED, filler='')} {DISLIKED})", "0 1 0 1 3 3 0 1"),
        (f"(S {relative('reporter', ATTACKED, filler='(IN that)')} {DISLIKED})", "0 1 0 0 1 3 3 0 1"),
        (doubly_nested("(NNP John)"), "0 1 0 0 1 0 1 3 7 5 0 1"),
        (doubly_nested("(PRP I)"), "0 1 0 0 1 0 0 2 5 4 0 1"),
        ("(S (NP (NN office) (NNS supplies)) (VP (VBD were) (VP (VBN taken))))", "0 1 1 0"),
        ("(S (NP (NNS cats) (CC and) (NNS dogs)) (VP (VBP play)))", "1 0 1 2"),
    ],
)
def test_integration_costs_of_gibsons_sentences(text, expected):
    assert costs_of(text)[0] == list(map(int, expected.split()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"(S {relative('reporter', ATTACKED)} {DISLIKED} (. .))", "2 1 3 4 3 1 1 1 0 0"),
        (doubly_nested("(NNP John)"), "2 1 3 4 3 5 5 3 1 1 1 0"),
        (f"(S {relative('reporter', SENT_SUBJECT_GAP)} {HOPED})", "2 1 3 2 2 1 2 2 1 0 1 1 1 0"),
    ],
)
def test_storage_costs_of_gibsons_sentences(text, expected):
    assert costs_of(text)[1] == list(map(int, expected.split()))


@pytest.mark.parametrize(
    ("verb_phrase", "governor"),
    [
        ("(VP (MD will) (VP (VB see)))", "see"),
        ("(VP (VBD spoke) (PP (IN to)))", "to"),
        ("(VP (VBD tried) (S (VP (TO to) (VP (VB call)))))", "call"),
        ("(VP (VBD said) (SBAR (S (NP (NNP Bo)) (VP (VBD met)))))", "met"),
        ("(VP (VBD said) (SBAR (S (VP (VBD met) (NP (NNP Bo))))))", "met"),
    ],
)
def test_a_gap_is_found_below_its_clause(verb_phrase, governor):
    tree = tree_of(relative("man", f"(S (NP (NNP Ann)) {verb_phrase})", "NP"))
    [gap] = dependency_parse(tree).gaps
    assert (tree.words()[gap.opened_at], tree.words()[gap.filled_at]) == ("who", governor)


def test_a_nouns_complement_clause_has_no_gap():
    clause = f"(S (NP (NNP Ann)) {DISLIKED})"
    assert not dependency_parse(tree_of(relative("fact", clause, "NP", "(IN that)"))).gaps


def test_any_tree_has_sound_costs():
    rng = np.random.default_rng(0)
    phrases = ["S", "SQ", "SBAR", "SBARQ", "NP", "WHNP", "VP", "PP", "ADJP", "X"]
    tags = ["NN", "VBD", "VB", "IN", "TO", "WP", "CC", "DT", ","]

    def random_tree(height):
        if not height or rng.random() < 0.3:
            tag = str(rng.choice(tags))
            return Tree(tag, ("," if tag == "," else "word",))
        return Tree(
            str(rng.choice(phrases)), tuple(random_tree(height - 1) for _ in range(rng.integers(1, 4)))
        )

    for tree in (random_tree(5) for _ in range(500)):
        parse, costs = dependency_parse(tree), locality_costs(tree)
        words = [token for token, word in enumerate(tree.words()) if word != ","]
        if words:
            heads = [parse.root.head, *(link.dependent.head for link in parse.dependencies)]
            assert sorted(heads) == words and costs.min() >= 0 and costs[-1, 1] == 0


def test_a_tree_with_other_labels_has_no_costs():
    assert locality_costs(tree_of("(Satz (Nomen Hunde) (Verb bellen))")) is None


def depths_of(text):
    """Replays a written tree's derivation, and returns the depth as each token is read."""
    tree = refined(tree_of(text), lexical=())
    inventory = Inventory.from_trees([tree])
    actions = np.array(inventory.actions_of(tree))
    states = np.zeros((len(actions) + 1, WIDTH), np.int64)
    for step, action in enumerate(actions):
        apply_action(inventory.symbols, states, step, action, states[step + 1])
    reading_states = 1 + np.flatnonzero((actions > END) & (actions < inventory.symbols.first_phrase))
    return embedding_depths(embedding_rules(inventory), states, reading_states).tolist()


def test_the_depth_of_gibsons_sentence():
    assert depths_of(doubly_nested("(NNP John)")) == [1, 1, 1, 2, 2, 2, 3, 2, 1, 1, 1, 1]


@pytest.mark.parametrize("clauses", [1, 2, 3, 5])
def test_depth_grows_only_with_centre_embedding(clauses):
    centre, right, left = the("dog", "NP-SBJ"), the("dog"), "(NP (NNP Ann) (POS 's))"
    complement = "(S (NP-SBJ (NNP Ann)) (VP (VBD left)))"
    for _ in range(clauses):
        centre = relative("cat", f"(S {centre} (VP (VBD bit)))")
        right = relative("cat", f"(S (VP (VBD bit) {right}))", "NP")
        left = f"(NP {left} (NN son) (POS 's))"
        complement = f"(S (NP-SBJ (NNP Bo)) (VP (VBD said) (SBAR (IN that) {complement})))"
    assert max(depths_of(f"(S {centre} (VP (VBD died)))")) == 1 + clauses
    assert max(depths_of(f"(S (NP-SBJ (NNP Bo)) (VP (VBD saw) {right}))")) == 1
    assert max(depths_of(f"(S (NP-SBJ {left} (NN dog)) (VP (VBD died)))")) == 1
    assert max(depths_of(complement)) == 2


@pytest.fixture(scope="module")
def standard(gpt2):
    return open_reader()


def test_the_standard_readers_depth_grows_only_with_centre_embedding(standard):
    texts = [
        "The lawyer thanked the clerk.",
        "The lawyer who the banker praised thanked the clerk.",
        "The lawyer who the banker who the judge met praised thanked the clerk.",
        "The banker praised the lawyer who thanked the clerk.",
        "The judge met the banker who praised the lawyer who thanked the clerk who called the nurse.",
    ]
    peaks = [max(column(item.rows, "embedding_depth")) for item in read_items(standard, texts)]
    assert peaks == pytest.approx([1, 2, 3, 1, 1], abs=0.25)


def test_the_standard_readers_trees_give_gibsons_costs(standard):
    [item] = read_items(standard, ["The reporter who the senator attacked disliked the editor."])
    add_locality_costs(item, likeliest_analyses(standard, item, at_each_word=False))
    assert column(item.rows, "integration_cost") == [0, 1, 0, 0, 1, 3, 3, 0, 1]
    assert column(item.rows, "storage_cost") == [2, 1, 3, 4, 3, 1, 1, 1, 0]


def test_entropy_reduction_is_the_fall_in_entropy_within_a_sentence(standard):
    [item] = read_items(standard, ["The man who the dog didn't see fell. He got up."])
    entropies, reductions = column(item.rows, "entropy"), column(item.rows, "entropy_reduction")
    before = [0, *entropies[:7], 0, *entropies[8:-1]]
    assert reductions == pytest.approx(np.subtract(before, entropies).clip(min=0), abs=2e-4)
    assert max(reductions) > 0.1


def measures_of(reader, text, is_finished, seed=None):
    words = text.split()
    [(tokens, owners)] = split_into_sentences(words, reader.vocabulary)
    sentences = [(Stimulus(tokens, owners, is_finished), *reader.read_all([tokens], seed))]
    return reader.measures(len(words), sentences), sentences


def check_prefixes(reader, text, seed=None):
    """Checks that each unfinished prefix has the measures that its words have in the whole text."""
    whole, _ = measures_of(reader, text, True, seed)
    for length in range(1, len(text.split())):
        prefix, _ = measures_of(reader, " ".join(text.split()[:length]), False, seed)
        assert prefix.keys() == whole.keys()
        for name, values in prefix.items():
            np.testing.assert_allclose(values, whole[name][:length], atol=1e-4, err_msg=name)


def test_an_unfinished_sentence_does_not_pay_for_its_end(standard):
    check_prefixes(standard, "While the man hunted the deer ran into the woods.")
    finished, _ = measures_of(standard, "While the man hunted the deer", True)
    assert finished["belief_update"][-1] > 1


@pytest.mark.parametrize("grammar", [HORSE, EXAMPLES / "horse.pcfg"])
def test_nor_does_it_under_a_grammar(grammar):
    check_prefixes(open_reader(grammar=grammar), RACED)


@pytest.mark.parametrize("seed", [None, [0, 1]])
def test_nor_does_it_for_a_chart_agent(reader_run, seed):
    check_prefixes(open_reader(reader_run), "The company said it will sell the unit.", seed)


@pytest.mark.usefixtures("gpt2")
def test_a_search_that_gives_up_only_at_the_end_has_not_given_up_on_a_prefix():
    reader = open_reader(word_budget=60)
    flags = [
        measures_of(reader, "While the man hunted the", ends)[0]["gave_up"][-1] for ends in (True, False)
    ]
    assert flags == [1, 0]


def test_a_chart_reader_needs_room_for_one_more_token():
    with pytest.raises(InputError, match="unfinished sentence must be shorter"):
        measures_of(open_reader(grammar=HORSE, max_sentence=2), "the horse", False)


def test_an_unfinished_sentence_has_partial_trees_and_no_costs(standard):
    _, sentences = measures_of(standard, "While the man hunted the", False)
    item = ItemReading([{} for _ in range(5)], sentences)
    analyses = likeliest_analyses(standard, item, at_each_word=False)
    [(tokens, _), reading] = measures_of(standard, "While the man hunted the deer", True)[1][0]
    assert analyses[0][4][0].tree == standard.analyses(tokens, reading, 5)[0].tree
    add_node_counts(item, analyses)
    add_locality_costs(item, analyses)
    assert {value for row in item.rows for value in row.values()} == {None}

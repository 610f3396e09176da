import csv
import math
import pickle
import random
import re
import tracemalloc
from collections import defaultdict
from decimal import Decimal
from itertools import product

import nltk
import numpy as np
import openpyxl
import pytest
from scipy import sparse

import rllib_parse
from rllib_parse import Grammar, InputError
from rllib_parse.reading.readers.weighted.chart import apply_sweep, build_sweep, path_sums
from rllib_parse.reading.readers.weighted.prefixes import PrefixParser
from tests.paths import ROOT

HORSE, RACED = ROOT / "examples/horse.pcfg", "The horse raced past the barn fell."
GRAMMARS = {
    "left recursion": "S -> S 'a' [0.1] | A 'b' [0.3] | 'a' [0.6]\nA -> S [0.1] | 'b' [0.5] | 'a' [0.4]",
    "unary cycles": "S -> A [0.3] | 'a' B [0.7]\nA -> S [0.2] | A [0.1] | B [.7]\nB -> 'a' [.4] | 'b' [.6]",
    "ambiguity": "S -> S S [0.01] | 'a' S 'b' [0.01] | 'a' [0.68] | 'a' 'b' 'b' [0.3] | 'b' [0.0]",
}


def derivations(text):
    """By sentence, the sums of p and of p log p over its derivations, down to negligible ones."""
    grammar, done = nltk.PCFG.fromstring(text), defaultdict(lambda: np.zeros(2))
    forms = {(grammar.start(),): np.array([1.0, 0.0])}
    while forms:
        rewritten = defaultdict(lambda: np.zeros(2))
        for form, (p, p_log_p) in forms.items():
            at = next((at for at, symbol in enumerate(form) if not isinstance(symbol, str)), None)
            if at is None:
                done[form] += p, p_log_p
            for rule in () if at is None else grammar.productions(form[at]):
                if p * (q := rule.prob()) > 1e-13:
                    rewritten[*form[:at], *rule.rhs(), *form[at + 1 :]] += (
                        p * q,
                        q * (p_log_p + p * math.log2(q)),
                    )
        forms = rewritten
    return done


@pytest.mark.parametrize("name", GRAMMARS)
def test_prefix_probability_and_entropy_are_those_of_brute_force(name):
    parser, sentences = PrefixParser(Grammar.from_text(GRAMMARS[name])), derivations(GRAMMARS[name])
    possible = 0
    for words in product("ab", repeat=3):
        for size, (log, entropy) in enumerate(zip(*parser.measure(words), strict=True)):
            p, p_log_p = sum(
                (sums for sentence, sums in sentences.items() if sentence[:size] == words[:size]), np.zeros(2)
            )
            expected = (math.log2(p), math.log2(p) - p_log_p / p) if p else (np.nan, np.nan)
            assert (log, entropy) == pytest.approx(expected, abs=1e-4, nan_ok=True)
            possible += p > 0
    assert 12 < possible <= 32


@pytest.mark.parametrize("density", [0, 0.02, 0.05, 0.5])
def test_path_sums_are_the_dense_inverses_and_exactly_zero_with_no_path(density):
    rng, size = np.random.default_rng(0), 40
    edges = rng.random((size, size)) * (rng.random((size, size)) < density) * (1 + 0.01j)
    edges *= 0.9 / abs(edges).sum(1, keepdims=True).clip(min=0.1)
    has_path = np.linalg.matrix_power((edges != 0) | np.eye(size, dtype=bool), size)
    for weights, paths in ((edges, has_path), (edges.T, has_path.T)):
        matrix, swept = sparse.csr_array(weights), np.eye(size, dtype=complex)
        for column in swept:
            apply_sweep(build_sweep(matrix), column)
        for sums in (path_sums(matrix).solve(np.eye(size, dtype=complex)), swept.T):
            np.testing.assert_allclose(sums, np.linalg.inv(np.eye(size) - weights), atol=1e-12)
            assert ((sums != 0) == paths).all()


@pytest.mark.parametrize("rules", GRAMMARS.values(), ids=list(GRAMMARS))
def test_copies_of_categories_change_no_value_and_need_no_dense_matrix(rules):
    """Each copy's rules lead to the next copy, and the last one's to the first."""
    copies = 4000 // len(lines := [line.split(" -> ") for line in rules.splitlines()])
    text = "\n".join(
        f"{lhs}{copy} -> " + re.sub("[A-Z]", rf"\g<0>{(copy + 1) % copies}", alternatives)
        for copy in range(copies)
        for lhs, alternatives in lines
    )
    expected, large = PrefixParser(Grammar.from_text(rules)).measure("abb"), Grammar.from_text(text)
    tracemalloc.start()
    try:
        measured = PrefixParser(large).measure("abb")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(measured, expected, atol=1e-9)
    assert peak_bytes < 4 * len(large.categories) ** 2


def test_a_long_sentence_does_not_underflow():
    parser = PrefixParser(Grammar.from_text("S -> 'a' S [0.000001] | 'b' [0.999999]"))
    logs, entropies = parser.measure(["a"] * 100)
    assert logs[-1] == pytest.approx(100 * math.log2(1e-6)) and entropies == pytest.approx(
        entropies[0], abs=1e-8
    )


def test_a_tiny_prefix_probability_is_not_written_as_zero(cli, tmp_path):
    (grammar := tmp_path / "g.pcfg").write_text("S -> 'a' S [0.000001] | 'b' [0.999999]")
    (text := tmp_path / "a.txt").write_text("a " * 60 + "b a")
    flags = "read", text, "--grammar", grammar, "--only", "surprisal"
    *allowed, refused = csv.DictReader(cli(*flags).out.splitlines())
    assert [Decimal(row["prefix_probability"]) for row in allowed[:60]] == [
        Decimal(10) ** (-6 * length) for length in range(1, 61)
    ]
    assert float(allowed[59]["log_prefix_probability"]) == pytest.approx(60 * math.log2(1e-6))
    assert (refused["prefix_probability"], refused["log_prefix_probability"]) == ("0", "")
    assert cli(*flags, "--out", tmp_path / "out.xlsx").status == 0
    header, *cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert Decimal(cells[59][header.index("prefix_probability")]) == Decimal("1e-360")


def test_punctuation_that_the_grammar_lacks_leaves_the_prefix_as_it_was():
    text = '" | The horse | fell | . | " | The the | !'
    rows = rllib_parse.read([text], grammar=HORSE, by="region", only="surprisal")
    quote, _, fell, stop, _, _, refused = ((row["prefix_probability"], row["entropy"]) for row in rows)
    assert quote[0] == 1 and quote[1] > 0 < fell[0] and stop == fell and refused == (0, None)


@pytest.mark.parametrize(("attached_low", "phrases_ended"), [(0.001, 2), (0.35, 1)])
def test_the_tree_is_the_likeliest(tmp_path, attached_low, phrases_ended):
    text = f"""S -> NP VP [1]
        NP -> 'we' [0.4] | 'the' N [{0.6 - attached_low:.3f}] | NP PP [{attached_low}]
        VP -> 'fed' NP [0.7] | VP PP [0.3]
        PP -> 'with' NP [1]
        N -> 'goat' [0.5] | 'spoon' [0.5]"""
    words, trees = "we fed the goat with the spoon", tmp_path / "trees.csv"
    rows = rllib_parse.read([words], grammar=Grammar.from_text(text), nodes=True, trees=trees)
    [expected] = nltk.ViterbiParser(nltk.PCFG.fromstring(text)).parse(words.split())
    [row] = csv.DictReader(trees.read_text().splitlines())
    assert row["tree"] == nltk.Tree.convert(expected).pformat(margin=1000)
    assert float(row["probability"]) == pytest.approx(expected.prob(), rel=1e-3)
    assert rows[3]["bottom_up"] == phrases_ended


def test_a_hundred_words_are_read_under_a_grammar_of_a_treebanks_size(tmp_path):
    rng, tags = random.Random(0), [f"(T{number} w{number})" for number in range(40)]
    flat = "".join(f"(S {' '.join(rng.choices(tags, k=6))})\n" for _ in range(3000))
    (treebank := tmp_path / "trees.mrg").write_text(flat + "(S (A a) (S (A a)))\n" * 1000)
    rows = rllib_parse.read(["a " * 100, "a " * 400], grammar=treebank)
    # Of the 5,000 phrases, 1,000 go on after an a, and as many end there.
    assert rows[99]["log_prefix_probability"] == pytest.approx(math.log2(0.2**99 * 0.4))
    assert re.fullmatch(
        r"not read: a sentence of 400 tokens is past the limit of 1\d\d .*", rows[100]["note"]
    )


def test_a_treebanks_slips_are_not_its_words(tmp_path):
    trees = "(S (N it) (V 's) (A wet) (. .))\n" * 9 + "(S (N it's) (A wet.))\n(S (N Fig.) (N fig))\n"
    (treebank := tmp_path / "trees.mrg").write_text(trees)
    slips, abbreviation = (rllib_parse.read([text], grammar=treebank) for text in ("It's wet.", "Fig. fig"))
    assert slips[-1]["prefix_probability"] == pytest.approx(9 / 11 * 9 / 12 * 9 / 10)
    assert abbreviation[-1]["prefix_probability"] > 0


def test_the_table_has_hales_garden_path_beside_the_steps():
    rows, plain = (rllib_parse.read([RACED], grammar=HORSE.with_suffix(end)) for end in (".pcfg", ".cfg"))
    assert [row["steps"] for row in rows] == [row["steps"] for row in plain]
    assert [row["surprisal"] for row in rows[:2]] == [0, 1] and rows[1]["prefix_probability"] == 0.5
    assert rows[2]["prefix_probability"] == pytest.approx(0.5 * (0.95 * 0.5 + 0.05 * 0.2))
    assert rows[-1]["surprisal"] == max(row["surprisal"] for row in rows) > 5
    assert rows[1]["entropy_reduction"] == pytest.approx(rows[0]["entropy"] - rows[1]["entropy"], abs=2e-4)
    grammar = pickle.loads(pickle.dumps(Grammar.from_file(HORSE)))
    quick = rllib_parse.read([RACED[:15], "The barn barn fell. The"], grammar=grammar, only="surprisal")
    assert quick[2].items() - rows[2].items() == {("sentence", RACED[:15]), ("ends_sentence", 1)}
    assert "steps" not in quick[0]
    assert [(row["surprisal"], row["gave_up"]) for row in quick[4:]] == [(1, 0), (None, 1), (None, 0), (0, 0)]
    assert quick[5]["prefix_probability"] == 0 and "no sentence" in quick[5]["note"]


def test_a_treebank_gives_relative_frequencies_in_any_language(tmp_path, cli):
    trees = (
        "(S (NP-SBJ-1 (N 犬)) (V 走る))\n" * 3 + "(S (NP (N 猫)) (NP (-NONE- *)) (V 寝る))\n(FRAG (N 猫))\n"
    )
    (tmp_path / "trees.txt").write_text(trees, encoding="utf-16")
    rows = rllib_parse.read(["犬 寝る"], grammar=tmp_path / "trees.txt")
    assert [row["prefix_probability"] for row in rows] == pytest.approx([3 / 5, 4 / 5 * 3 / 5 * 1 / 4])
    assert rows[-1]["entropy"] == 0
    assert "is a treebank" in cli("view", tmp_path / "trees.txt", "犬", "--out", tmp_path / "page.html").err


def test_weights_as_people_type_them():
    clean = Grammar.from_text("S -> 'a' [0.5] | B [0.5]\nB -> 'b' [1.0]")
    assert clean == Grammar.from_text("S -> \u2018a\u2019[1/2] | B[ ,25 ] # one\n | B [2.5e-1]\nB -> 'b' [1]")
    assert Grammar.from_text("S -> 'a' [.33] | 'b' [.33] | 'c' [.33]").weights == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("S -> A [1]\nA -> A A [0.6] | 'a' [0.4]", "does not end: the trees of A"),
        ("S -> S S [0.5] | 'a' [0.5]", "does not end: the trees of S"),
        ("S -> 'a' [0.9] | T [0.1]\nT -> 'a' T [1]", "does not end: the trees of T"),
        ("S -> 'a' [0.9] | T [0.1]", "does not end: T has no rule"),
        ("S -> 'a'", "needs a grammar with weights"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no rule for")
def test_a_clear_error(text, cause):
    with pytest.raises(InputError, match=cause):
        rllib_parse.read(["a"], grammar=Grammar.from_text(text), only="surprisal")

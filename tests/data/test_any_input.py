"""Whatever our readers are given, they keep every word, or say where they could not.

For a long fuzz, set RLLIB_PARSE_FUZZ to the number of examples for each test.
"""

import os
import re
import warnings
from collections import Counter

import nltk
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rllib_parse import Grammar, InputError
from rllib_parse.data.brackets import read_treebank
from rllib_parse.data.sheets import read_sheet
from rllib_parse.data.tokens import BRACKETS, split_at_marks, straightened, tokens_of
from rllib_parse.data.tree import Tree
from rllib_parse.data.vectors import read_vectors
from rllib_parse.envs.dependency.conllu import DependencyTree, read_conllu

seeded = settings(max_examples=int(os.environ.get("RLLIB_PARSE_FUZZ", 120)))
PLACE = re.compile(
    r"file(, line \d+:|: (no sentences|no word vectors|not a grammar|the start symbol|found ))"
)


def attempt(read, *arguments):
    """The result or None, and the messages, each of which must name its place."""
    result, messages = None, []
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = read(*arguments)
        except InputError as error:
            assert PLACE.search(str(error)), error
            messages.append(str(error))
    return result, [*messages, *(str(warning.message) for warning in caught)]


@st.composite
def damaged(draw, clean, pieces):
    """Clean text, with up to three pieces put in or stretches cut out."""
    text = draw(clean)
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(st.sampled_from(["", *pieces])) + text[at + draw(st.integers(0, 3)) :]
    return text


def numbered(text):
    """Makes each @ a word of its own kind, so that its loss would show."""
    names = iter(range(text.count("@")))
    return re.sub("@", lambda _: "w" + "".join("abcdefghij"[int(digit)] for digit in str(next(names))), text)


trees = st.recursive(
    st.sampled_from([Tree("N", ("@",)), Tree("NP", ("@", "@")), Tree("-LRB-", ("-LRB-",))]),
    lambda inner: st.builds(
        Tree, st.sampled_from(["S", "NP"]), st.lists(inner, min_size=1, max_size=3).map(tuple)
    ),
    max_leaves=6,
)
treebanks = st.builds(
    lambda sentences, wrapper, gap: "\n".join(wrapper % str(tree).replace(" (", gap) for tree in sentences),
    st.lists(trees.map(lambda tree: Tree("S", (tree,))), min_size=1, max_size=3),
    st.sampled_from(["%s", "( %s)", "(ROOT %s)", "7. %s"]),
    st.sampled_from([" (", "\n   (", "("]),
)


@seeded
@given(
    damaged(treebanks, ["(", ")", "()", " ", "\\", " @ ", "(@)", "\n(", "\n)", "\u00a0", " 1 "]).map(numbered)
)
def test_a_treebank(text):
    treebank, messages = attempt(read_treebank, text, "file")
    kept = " ".join(map(str, treebank.trees))
    # A line with no bracket first and no phrase in it is a comment, as is a remark such as "(C) 1995".
    lines = [line for line in text.split("\n") if re.match(r"\s*(7\. )?\([^\s()]*\s*\(", line)]
    assert messages or not Counter(re.findall("w[a-j]+", " ".join(lines))) - Counter(
        re.findall("w[a-j]+", kept)
    )
    assert all(node.children for tree in treebank.trees for node in tree.subtrees())


@seeded
@given(treebanks.map(numbered))
def test_a_whole_treebank_loses_no_word_and_draws_no_message(text):
    treebank, messages = attempt(read_treebank, text, "file")
    words = [word for tree in treebank.trees for word in tree.words() if word != "-LRB-"]
    assert (words, messages) == (re.findall("w[a-j]+", text), [])


def chain(size):
    return str(
        DependencyTree(("@",) * size, ("X",) * size, ("X",) * size, tuple(range(size)), ("dep",) * size)
    )


conllu_pieces = ["\t", "\n", "\n\n", "#", "0", "9", "_", "-2", ".1", " ", "²", "\u0663", "\x0c"]


@seeded
@given(damaged(st.lists(st.integers(1, 4).map(chain), max_size=3).map("".join), conllu_pieces).map(numbered))
def test_conllu(text):
    blocks, messages = attempt(read_conllu, text, "file")
    if blocks:
        rows = [line.strip(" \t").split("\t") for line in text.split("\n")]
        words = [row[1] for row in rows if re.fullmatch("[0-9]+", row[0])]
        assert [word for block in blocks for word in block.tree().words] == words
        assert all(block.tree().heads.count(0) == 1 for block in blocks)
    assert blocks or len(messages) >= 1


sides = st.lists(st.sampled_from(["S", "A", "B-1", "'@'", '"@"']), min_size=1, max_size=3).map(" ".join)
rules = st.builds(
    "{} -> {}".format, st.sampled_from("SA"), st.lists(sides, min_size=1, max_size=3).map(" | ".join)
)
grammars = st.lists(rules, min_size=1, max_size=4).map("\n".join)


@seeded
@given(
    damaged(grammars, ["'", '"', "|", "->", "\n", "\\\n", "\u2018", "\u2019", "%start ", "[", "\x1b"]).map(
        numbered
    )
)
def test_a_grammar(text):
    grammar, messages = attempt(Grammar.from_text, text, "file")
    if grammar and "%start" not in text:
        assert set(re.findall("w[a-j]+", text)) == set(re.findall("w[a-j]+", " ".join(grammar.names)))
    assert grammar or len(messages) == 1


@seeded
@given(grammars.map(numbered))
def test_a_grammar_in_nltks_notation_is_read_as_nltk_reads_it(text):
    ours, theirs = attempt(Grammar.from_text, text, "file")[0], nltk.CFG.fromstring(text)
    assert [(ours.names[lhs], *(ours.names[symbol] for symbol in rhs)) for lhs, rhs in ours.rules] == list(
        dict.fromkeys(tuple(map(str, (rule.lhs(), *rule.rhs()))) for rule in theirs.productions())
    )
    assert ours.names[ours.start] == str(theirs.start())


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("any") / "file"


vector_files = st.builds(
    lambda head, rows: head + "@ 0.5 -1.5\n" * rows, st.sampled_from(["", "3 2\n"]), st.integers(0, 4)
)


@seeded
@given(
    text=damaged(vector_files, [" ", "\n", "\t", "nan", "1e999", " 7", "x", "\u00a0", "²", "0"]).map(numbered)
)
def test_word_vectors(file, text):
    file.write_text(text, encoding="utf-8")
    whole = {
        row[0] for row in map(str.split, text.split("\n")) if row[1:] == ["0.5", "-1.5"] and row[0][0] == "w"
    }
    result, messages = attempt(read_vectors, file, whole)
    if result:
        vectors, mean = result
        assert np.isfinite(mean).all()
        assert messages or len(mean) != 2 or "\u00a0" in text or vectors.keys() == whole
    assert result or len(messages) == 1


tables = st.builds(
    lambda mark, rows: ("item,sentence\n" + '1,"@ @."\n' * rows).replace(",", mark),
    st.sampled_from(",;\t"),
    st.integers(1, 3),
)


@seeded
@given(text=damaged(tables, [",", ";", "\t", '"', "\n", " "]).map(numbered))
def test_a_table(file, text):
    file.with_suffix(".csv").write_text(text)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            rows = read_sheet(file.with_suffix(".csv")).rows
        except InputError as error:
            assert "file.csv" in str(error)
            return
    assert caught or set(re.findall("w[a-j]+", text)) == set(re.findall("w[a-j]+", str(rows)))


@seeded
@given(st.text("ab.'\"()-,$!n\u2019…\u200bé", max_size=8), st.sets(st.sampled_from(["a.", "a-b", "'a", "("])))
def test_a_words_tokens_spell_it(word, vocabulary):
    spelt = "".join(
        token for part in split_at_marks(word, vocabulary) for token in tokens_of(part, vocabulary)
    )
    for bracket, escape in BRACKETS.items():
        spelt = spelt.replace(escape, bracket)
    assert spelt == straightened(word)

import gzip
import re

import nltk
import pytest

from rllib_parse import InputError, InputWarning, load_task
from rllib_parse.data import brackets
from rllib_parse.data.brackets import read_treebank

TREES = [
    "(S (NP-SBJ (PRP He)) (VP (VBD sighed)))",
    "(S (NP-SBJ (NNP Zoë)) (VP (VBD left)))",
    "(S (NP-SBJ (DT the) (NN café)) (VP (VBD shut)))",
]
CLEAN = "\n".join(TREES) + "\n"


def spread(tree, indent=0):
    return " " * indent + nltk.Tree.fromstring(tree).pformat(margin=20, indent=indent)


def read(tmp_path, content, name="trees.mrg", **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [str(example.tree) for example in load_task(path, **options).examples]


SAME = {
    "one a line": CLEAN,
    "all on one line": " ".join(TREES),
    "over many lines": "\n".join(map(spread, TREES)),
    "blank lines": "\n\n\n".join(map(spread, TREES)) + "\n\n",
    "indented": "\n".join(spread(tree, 4) for tree in TREES),
    "more and more indented": "\n".join(spread(tree, 2 * i) for i, tree in enumerate(TREES)),
    "no indentation at all": CLEAN.replace(" (", "\n("),
    "tabs": "\n".join(map(spread, TREES)).replace("  ", "\t"),
    "closing brackets on their own lines": CLEAN.replace(")))", ")\n)\n)"),
    "CRLF": "\n".join(map(spread, TREES)).replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "UTF-8 with a mark": CLEAN.encode("utf-8-sig"),
    "joined files with marks": b"".join(f"{tree}\n".encode("utf-8-sig") for tree in TREES),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "gzipped": gzip.compress(CLEAN.encode(), mtime=0),
    **{
        f"wrapped in {w}": "\n".join(w % tree for tree in TREES)
        for w in ("( %s )", "(%s)", "(ROOT %s)", "(TOP\n%s)")
    },
    **{
        f"numbered as {form!r}": "\n".join(
            form % number + spread(tree) for number, tree in enumerate(TREES, 9)
        )
        for form in ("%d ", "%d. ", "%6d\t", "%d) ", "wsj_0001:%d ", "%d\n")
    },
    "with ID nodes": "\n".join(f"( {tree}\n  (ID story,{number}))" for number, tree in enumerate(TREES)),
    "banner": "*x*x*x*\n*x*  Copyright (C) 1995  *x*\n*x*x*x*\n\n" + CLEAN,
    "comments and titles": "My trees (draft 2)\n"
    + "".join(f"# 1) was (S (X y))\nNext :(\n{t} # a) ok\n" for t in TREES),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_gives_the_same_trees(tmp_path, form):
    assert read(tmp_path, SAME[form]) == TREES


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252"])
def test_a_legacy_encoding_is_read_with_a_warning_even_from_the_cache(tmp_path, encoding):
    for _ in range(2):
        with pytest.warns(InputWarning, match="trees.mrg: not UTF-8; reading the file as Windows-1252"):
            assert read(tmp_path, CLEAN.encode(encoding)) == TREES


def test_a_changed_file_is_read_again(tmp_path):
    assert read(tmp_path, CLEAN) == TREES
    assert read(tmp_path, CLEAN.replace("He", "We"))[0] == TREES[0].replace("He", "We")


@pytest.mark.filterwarnings("error")
def test_a_folder_is_read_at_any_depth_in_a_fixed_order(tmp_path):
    names = ["a.MRG", "b/c/d.ptb.gz", "b/e.penn", "c.tree", "d.trees", "e.txt", "f.mrg"]
    trees = [TREES[0].replace("He", f"w{index}") for index in range(len(names))]
    for name, tree in reversed(
        [*zip(names, trees, strict=True), ("README.txt", "(S (a"), ("b/LICENCE", "(c)"), ("._a.mrg", "\0")]
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(gzip.compress(tree.encode()) if name.endswith("gz") else tree.encode())
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [str(example.tree) for example in load_task(tmp_path).examples] == trees


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("(NP Pierre Vinken)", ("Pierre", "Vinken")),
        ("(CD 10\u00a0000)", ("10\u00a0000",)),
        ("(NN naïve)", ("naïve",)),
        (r"(NN friend\(s\))", (r"friend\(s\)",)),
        (r"(CD 1\/2)", (r"1\/2",)),
        ("(NN -LRB-a-RRB-)", ("-LRB-a-RRB-",)),
        (r"(SYM \)", ("\\",)),
    ],
)
def test_every_word_is_kept_whole(node, words):
    [tree] = read_treebank(f"(S {node} (V x))", "file").trees
    assert tree.words() == (*words, "x")
    assert read_treebank(str(tree), "file").trees == [tree]


BROKEN = {
    "one too few": "(S (NP-SBJ (PRP It)) (VP (VBD broke))",
    "one too many": "(S (NP-SBJ (PRP It)) (VP (VBD broke))))",
    "closed early": "(S (NP-SBJ (PRP It)))\n  (S (NP-SBJ (PRP a)) (VP (VBD piece))))",
    "one too few, over many lines": "(S\n  (NP-SBJ (PRP It)\n  (VP (VBD broke)))",
}


@pytest.mark.parametrize("wrapper", ["%s", "( %s)"])
@pytest.mark.parametrize("fault", BROKEN)
def test_an_unbalanced_tree_is_skipped_and_counted(tmp_path, fault, wrapper):
    text = "\n".join(wrapper % tree for tree in [TREES[0], BROKEN[fault], *TREES[1:]])
    with pytest.warns(InputWarning) as caught:
        assert read(tmp_path, text) == TREES
    assert "trees.mrg, line 2: unbalanced" in str(caught[0].message) and "skipped: 1" in str(
        caught[1].message
    )
    with pytest.raises(InputError, match=r"trees\.mrg, line 2: unbalanced"):
        read(tmp_path, text, strict=True)


def test_two_faults_do_not_cancel_out(tmp_path):
    with pytest.warns(InputWarning) as caught:
        assert read(tmp_path, "\n".join([BROKEN["one too few"], *TREES, BROKEN["one too many"]])) == TREES
    assert "skipped: 2" in str(caught[-1].message)


def test_a_balanced_tree_may_stray_to_the_margin(tmp_path):
    assert read(tmp_path, "(ROOT\n  (S (NP-SBJ (PRP He))\n(VP (VBD sighed))))") == TREES[:1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Compare " + TREES[0], "line 4: text stands before the brackets"),
        (TREES[0] + " loudly", "line 4: 'loudly' stands outside"),
        ("(S (NP-SBJ (NN (Kucing))) (VP (VB (makan))))", r"line 4: the node \(Kucing\) has no word"),
        ("(S (NP-SBJ (NN cat)) (VP (VB)))", r"line 4: the node \(VB\) has no word"),
    ],
)
def test_no_word_is_dropped_in_silence(tmp_path, line, message):
    with pytest.warns(InputWarning) as caught:
        assert read(tmp_path, CLEAN + line) == TREES
    assert re.search(message, str(caught[0].message))
    with pytest.raises(InputError, match=message):
        read(tmp_path, CLEAN + line, strict=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("phrase", "words"),
    [
        ("(PRN (-LRB- () (NN boss) (-RRB- )))", "( boss )"),
        ("(PRN (NN boss) (-RRB- )))", "boss )"),
        ("(PRN (-LRB- () (NN boss))", "( boss"),
        ("(: (NN boss))", "boss"),
    ],
)
def test_words_among_bare_brackets_and_under_signs_are_kept(tmp_path, phrase, words):
    (tmp_path / "a.mrg").write_text(f"(S (NP-SBJ (NNP Ada) {phrase}) (VP (VBD left)))")
    for keeps, expected in ((True, words), (False, "boss")):
        [example] = load_task(tmp_path / "a.mrg", height=5, keep_punctuation=keeps).examples
        assert " ".join(example.words) == f"Ada {expected} left"


def test_a_wrapper_with_two_sentences_is_counted(tmp_path):
    with pytest.warns(InputWarning, match="several roots under one wrapper: 1"):
        assert read(tmp_path, CLEAN + f"( {TREES[0]} {TREES[1]})") == TREES


def test_a_named_encoding(tmp_path):
    tree = TREES[0].replace("He", "Лошадь")
    for saved, named in (("cp1251",) * 2, ("utf-16-le",) * 2, ("utf-8", "cp1251"), ("utf-16", "cp1251")):
        assert read(tmp_path, tree.encode(saved), encoding=named) == [tree]
    with pytest.raises(InputError, match="this is not ascii text"):
        read(tmp_path, tree.encode("cp1251"), encoding="ascii")
    with pytest.raises(InputError, match="unknown --encoding 'russian'"):
        read(tmp_path, tree, encoding="russian")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no bracketed trees; found an empty file"),
        ("He sighed.\n", "no bracketed trees; found text that starts 'He sighed.'"),
        ("# text = Hi\n1\tHi\thi\tINTJ\tUH\t_\t0\troot\t_\t_\n", "found CoNLL-U"),
        (b"PK\x03\x04\x00\x00", "found a binary file"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:30], "damaged gzip"),
        (
            "(X " * 5000 + "a" + ")" * 5000,
            r"line 1: a tree 5000 levels deep is past the limit of 200 \(--max-depth\)",
        ),
    ],
    ids=["empty", "prose", "conllu", "binary", "gzip", "deep"],
)
def test_a_file_that_is_no_treebank_says_what_it_is(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"trees\.mrg.*{message}"):
        read(tmp_path, content)


def test_the_deepest_tree_allowed_goes_all_the_way(tmp_path):
    tree = "(X " * 299 + "(Y a)" + ")" * 299
    for _ in range(2):
        assert read(tmp_path, tree, max_depth=300, height=301, roots="X", first_child="any") == [tree]


def test_missing_paths_and_wrong_folders(tmp_path):
    with pytest.raises(
        InputError, match=r"nowhere: no such file or folder, and not a corpus name \(sample, open"
    ):
        load_task(tmp_path / "nowhere")
    (tmp_path / "a.conllu").write_text("")
    with pytest.raises(InputError, match=r"no treebank files .* found 1 with \.conllu"):
        load_task(tmp_path)
    with pytest.raises(InputError, match="'ewt' holds CoNLL-U"):
        load_task("ewt")
    with pytest.warns(InputWarning, match="passed over"):
        (tmp_path / "a.mrg").write_text(CLEAN)
        load_task(tmp_path)


def test_unclosed_trees_are_not_each_read_to_the_end(monkeypatch, recwarn):
    calls, read_group = [], brackets._read_group
    monkeypatch.setattr(brackets, "_read_group", lambda *args: calls.append(1) or read_group(*args))
    treebank = brackets.read_treebank("(S\n(VP (V b)\n" * 300 + "(S (NP (N a)) (VP (V b)))\n", "a.mrg")
    assert len(treebank.trees) == 1 and treebank.unbalanced == 600 and len(calls) < 10

import gzip
import os
import warnings
from pathlib import Path

import conllu
import pytest

from rllib_parse import InputError, InputWarning, load_task, stats
from rllib_parse.envs.dependency.conllu import DependencyTree, read_conllu
from rllib_parse.envs.dependency.vocabulary import UNKNOWN, Vocabulary
from tests.envs.dependency.treebanks import CONLLU


def task_from(path, **options):
    return load_task(path, **{"env": "dependency", "shares": "1/0/0", **options})


def written(folder, name, text=CONLLU):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def test_only_words_are_parsed_and_every_line_is_written_back():
    first, second = blocks = read_conllu(CONLLU, "x")
    assert first.tree().words == ("She", "ca", "n't", "#", "New York")
    assert first.tree().heads == (2, 0, 2, 5, 2) and second.tree().labels == ("nsubj", "root", "nmod")
    assert [block.tree().is_projective() for block in blocks] == [True, False]
    assert "".join(block.text(block.tree()) for block in blocks) == CONLLU


@pytest.mark.parametrize(
    "data",
    [
        CONLLU.replace("\n", "\r\n").encode("utf-8-sig"),
        CONLLU.encode("utf-16"),
        CONLLU.encode("cp1252"),
        gzip.compress(CONLLU.encode()),
        CONLLU.rstrip().encode(),
        ("\n\n" + CONLLU.replace("\n\n", "\n \n\t\n\n")).encode(),
        CONLLU.replace("\n", "\t \n").encode(),
        ("# a title\n\n" + CONLLU + "# the end\n").encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_trees(tmp_path, data):
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        trees = [example.tree for example in task_from(written(tmp_path, "a.conllu", data)).examples]
    assert trees == [block.tree() for block in read_conllu(CONLLU, "x")]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("1\tnews\tnews\t", "1 news news ", 12, "10 columns"),
        ("\tcome\t", "\t\t", 13, "LEMMA is empty"),
        ("3\tcafé", "4\tcafé", 14, "expected the ID 3"),
        ("3\tcafé", "²\tcafé", 14, "expected the ID 3"),
        ("\n\n# sent_id = 2", "", 10, "blank line"),
        ("1\tnmod", "x\tnmod", 14, "HEAD must be"),
        ("1\tnmod", "-1\tnmod", 14, "HEAD must be"),
        ("1\tnmod", "_\tnmod", 14, "no HEAD"),
        ("1\tnmod", "4\tnmod", 14, "has 3 words"),
        ("1\tnmod", "0\tnmod", 14, "second root"),
        ("1\tnmod", "3\tnmod", 14, "leads back"),
        ("0\troot\t_", "1\troot\t_", 12, "leads back"),
        ("2-3", "3-4", 4, "must run from word 2"),
        ("2-3", "2-9", 4, "past the sentence's end"),
        ("# sent_id = 2", "(S (NP a) (VP b))", 11, "--env chart"),
    ],
)
def test_a_bad_line_is_named(tmp_path, old, new, line, cause):
    with pytest.raises(InputError, match=f"bad.conllu, line {line}: .*{cause}"):
        task_from(written(tmp_path, "bad.conllu", CONLLU.replace(old, new)))


def test_what_holds_no_dependency_trees_says_so(tmp_path):
    for corpus, cause in [
        (written(tmp_path / "a", "empty.conllu", ""), "an empty file"),
        (written(tmp_path / "b", "trees.mrg").parent, "no treebank files .*1 with .mrg"),
        ("open", "holds no dependency trees"),
    ]:
        with pytest.raises(InputError, match=cause):
            task_from(corpus)


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("train dev test", {"train": {"train"}, "dev": {"validation"}, "test": {"test"}}),
        ("dev test", {"dev": {"train", "validation"}, "test": {"test"}}),
        ("latest dev", {"latest": {"train", "test"}, "dev": {"validation"}}),
        ("test", {"test": {"train", "validation", "test"}}),
    ],
)
def test_files_named_for_a_split_are_that_split(tmp_path, names, splits):
    for name in names.split():
        lines = (
            f"1\t{name}\t_\tX\t_\t_\t0\troot\t_\t_\n2\t{n}\t_\tX\t_\t_\t1\tdep\t_\t_\n\n" for n in range(50)
        )
        written(tmp_path, f"xx_yy-ud-{name}.conllu", "".join(lines))
    task = task_from(tmp_path, shares="60/20/20")
    assert {
        name: {example.split for example in task.examples if example.words[0] == name} for name in splits
    } == splits
    assert ("form test" in task.grammar.symbols) == (names == "test")


def test_non_projective_trees_are_counted_and_scored(tmp_path):
    figures = stats(written(tmp_path, "a.conllu"), env="dependency", shares="1/0/0")
    oracle = figures["baselines"]["oracle"]
    assert (figures["trees"], figures["non_projective"]) == (2, 1)
    assert oracle["uas"] == oracle["las"] == 100 * 7 / 8 and oracle["regret"] == 0


def test_ewt_is_read_as_the_conllu_library_reads_it():
    folder = Path(os.environ.get("RLLIB_PARSE_DATA", "nowhere"), "ewt")
    if not folder.is_dir():
        pytest.skip("RLLIB_PARSE_DATA does not hold ewt")
    task = load_task("ewt", env="dependency")
    theirs = [
        [(word["form"], word["head"], word["deprel"]) for word in sentence if isinstance(word["id"], int)]
        for name in ("dev", "test")
        for sentence in conllu.parse((folder / f"en_ewt-ud-{name}.conllu").read_text(encoding="utf-8"))
    ]
    ours = [
        list(zip(example.words, example.tree.heads, example.tree.labels, strict=True))
        for example in task.examples
    ]
    assert ours == theirs
    assert task.indices("test") == list(range(2001, 2001 + 2077))


def test_an_accent_is_known_in_either_of_its_forms():
    composed, apart = (
        DependencyTree((word,), ("X",), ("_",), (0,), ("root",)) for word in ("caf\u00e9", "cafe\u0301")
    )
    vocabulary = Vocabulary.induce([composed, composed])
    assert vocabulary.encode(apart)[1, 0] == vocabulary.encode(composed)[1, 0] != UNKNOWN

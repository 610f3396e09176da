import json
import zipfile
from statistics import median

import pytest

import rllib_parse
from rllib_parse import InputError
from rllib_parse.envs.latent.example import from_brackets
from rllib_parse.envs.latent.listops import _published_test

ROWS = 'Text,Label,split\n"Good, isn\'t it?",yes,train\nbad,no,train\ncafé,yes,test\n'


def load(corpus, **options):
    return rllib_parse.load_task(corpus, env="latent", **options)


def value_and_brackets(text):
    rules = {
        "[MIN": min,
        "[MAX": max,
        "[MED": lambda operands: int(median(operands)),
        "[SM": lambda operands: sum(operands) % 10,
    }
    words = iter(text.split())

    def item(word):
        if word not in rules:
            return int(word), word
        values, brackets = [], word
        while (inner := next(words)) != "]":
            value, inner_brackets = item(inner)
            values, brackets = [*values, value], f"( {brackets} {inner_brackets} )"
        return rules[word](values), f"( {brackets} ] )"

    return item(next(words))


def check_listops(examples):
    assert len({example.text for example in examples}) == len(examples) > 1000
    for example in examples:
        value, brackets = value_and_brackets(example.text)
        assert (example.label, example.tree) == (str(value), from_brackets(brackets.split())[1])


def test_generated_items_follow_the_rules():
    check_listops(load("sample").examples)


def test_the_published_corpora_have_their_sizes_and_follow_the_same_rules(open_corpus):
    check_listops(list(_published_test()))
    assert list(load("sst").split_sizes().values()) == [6920, 872, 1820]
    assert list(load("snli").split_sizes().values()) == [18000, 9842, 9824]


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.csv", ROWS.encode()),
        ("a.csv", ROWS.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.txt", ROWS.replace(",", "\t").replace("Good\t", "Good,").encode("utf-16")),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved)
    loaded = [example[:3] for example in load(tmp_path / name, shares="1/0/0").examples]
    assert loaded == [("Good , is n't it ?", "yes", "train"), ("bad", "no", "train"), ("café", "yes", "test")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (" ,yes,train", "line 5: the cell under 'Text' is empty"),
        ("fine,,train", "line 5: the cell under 'Label' is empty"),
        ("fine,maybe,test", "line 5: the label 'maybe' is not among"),
        ("fine,Yes,train", "the label 'yes' is 'Yes' at .*line 5"),
        ("fine,1,train\npoor,1.0,train", "line 5: the label '1' is '1.0' at .*line 6"),
        ("fine,yes,later", "line 5: the split is 'later'"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    (tmp_path / "a.csv").write_text(ROWS + row, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        rllib_parse.make_packed("rllib_parse/Latent-v0", corpus=tmp_path / "a.csv", shares="1/0/0")


def test_files_of_pairs_are_split_by_their_names(tmp_path):
    for name in ("my_train", "my_dev"):
        (tmp_path / f"{name}.tsv").write_text("premise\thypothesis\tlabel\na b\tc\tyes\n")
    loaded = [(example.text, example.second, example.split) for example in load(tmp_path).examples]
    assert loaded == [("a b", "c", "validation"), ("a b", "c", "train")]


def test_snlis_own_archive_gives_its_parses(tmp_path):
    parses = {"sentence1_binary_parse": "( ( A dog ) runs )", "sentence2_binary_parse": "Run"}
    lines = "".join(json.dumps({"gold_label": label, **parses}) + "\n" for label in ("neutral", "-"))
    with zipfile.ZipFile(tmp_path / "snli_1.0.zip", "w") as archive:
        for split in ("train", "dev", "test"):
            archive.writestr(f"snli_1.0/snli_1.0_{split}.jsonl", lines)
    loaded = [(example.words, example.tree) for example in load(tmp_path / "snli_1.0.zip").examples]
    assert loaded == [(("A", "dog", "runs", "Run"), "001010")] * 3


@pytest.mark.parametrize(
    ("labels", "kept"),
    [
        ("-1 0 1 2", "0 1 2"),
        ("-1 1", "-1 1"),
        ("-1 0 1", "-1 0 1"),
        ("-2 -1 0 1 2", "-2 -1 0 1 2"),
        ("- entailment", "entailment"),
    ],
)
def test_no_label_is_not_a_class(tmp_path, recwarn, labels, kept):
    rows = [f"word {number},{label}\n" for number, label in enumerate(labels.split() * 10)]
    (tmp_path / "a.csv").write_text("text,label\n" + "".join(rows))
    task = rllib_parse.load_task(tmp_path, env="latent")
    assert {example.label for example in task.examples} == set(kept.split())
    assert any("for no label: 10" in str(warning.message) for warning in recwarn) == (labels != kept)


def test_a_hint_names_this_familys_flags(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "good", "stars": 5}\n')
    with pytest.raises(InputError, match="with --label-column"):
        rllib_parse.load_task(tmp_path, env="latent")

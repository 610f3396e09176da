import csv
import io
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rllib_parse
from rllib_parse import Grammar, InputError
from rllib_parse.envs.chart.encoders.site_layer import score_sites, score_sites_in_torch
from rllib_parse.reading.columns import WHOLE_SENTENCE
from tests.paths import ROOT

EXAMPLES = ROOT / "examples"
HORSE = EXAMPLES / "horse.cfg"
RACED, RIDDEN = (f"The horse {verb} past the barn fell." for verb in ("raced", "ridden"))


def column(rows, name):
    return [row[name] for row in rows]


def measures(rows):
    """The cells that use no later word."""
    left_out = ("sentence", *WHOLE_SENTENCE)
    return [{name: value for name, value in row.items() if name not in left_out} for row in rows]


def test_the_garden_path_costs_more_at_fell():
    raced, ridden = (rllib_parse.read([text], grammar=HORSE) for text in (RACED, RIDDEN))
    assert column(raced, "steps") == [2, 3, 2, 2, 2, 3, 10]
    assert column(ridden, "steps") == [2, 3, 3, 2, 2, 3, 7]
    assert (raced[-1]["reopens"], ridden[-1]["reopens"]) == (7, 4)
    assert (raced[-1]["predicts"], raced[-1]["completes"]) == (6, 4)
    assert column(raced, "open_constituents") == [1, 1, 2, 3, 4, 4, 0]
    assert {*column(raced, "gave_up"), *column(raced, "unknown"), *column(raced, "entropy")} == {0, None}


def test_a_tie_goes_to_the_earlier_rule():
    relative_first = Grammar.from_text("%start S\nNP -> NP RC\nVBN -> 'raced'\n" + HORSE.read_text())
    raced, ridden = (rllib_parse.read([text], grammar=relative_first) for text in (RACED, RIDDEN))
    assert column(raced, "steps") == column(ridden, "steps")


def test_a_word_that_cannot_be_attached_is_flagged_and_reading_goes_on():
    rows = rllib_parse.read(["The zebra the horse fell. The barn fell.", ""], grammar=HORSE)
    assert column(rows, "gave_up") == [0, 1, 0, 0, 0, 0, 0, 0, None]
    assert column(rows, "position") == [*range(1, 9), None]
    assert (rows[1]["unknown"], rows[1]["note"], rows[-1]["note"]) == (
        1,
        "the grammar lacks 'zebra'",
        "the cell is empty",
    )
    assert column(rows[2:5], "steps") == column(rows[5:8], "steps") == [2, 3, 3]
    assert "--max-sentence" in rllib_parse.read([RACED], grammar=HORSE, max_sentence=3)[0]["note"]


@pytest.mark.parametrize("samples", [0, 2])
def test_no_row_but_the_last_depends_on_later_words(reader_run, samples):
    text = "The old dog's owner, Mr. Blick, saw a horse. She (the cat) didn't fall."
    words = text.split()
    whole, *prefixes = (
        measures(
            rllib_parse.read([" ".join(words[:size]) for size in sizes], run=reader_run, samples=samples)
        )
        for sizes in ([len(words)], range(1, len(words)))
    )
    assert len(set(column(whole, "steps"))) > 2 and any(column(whole, "value_change"))
    rows = prefixes[0]
    for row, following in pairwise(rows):
        if following["position"] > 1:
            assert row == pytest.approx(whole[row["position"] - 1], abs=2e-4)


def test_samples_are_averaged_and_seeded(reader_run):
    first, again, other = (
        rllib_parse.read([RACED], run=reader_run, samples=7, seed=seed) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert any(isinstance(steps, float) for steps in column(first, "steps"))
    with pytest.raises(InputError, match="leave out --samples"):
        rllib_parse.read([RACED], grammar=HORSE, samples=2)


def test_curly_quotes_change_only_the_word(reader_run):
    straight, curly = (
        rllib_parse.read([text], run=reader_run)
        for text in ('"It\'s a dog."', "\u201cIt\u2019s a dog.\u201d")
    )
    assert column(curly, "word")[0] == "\u201cIt\u2019s"
    assert [column(curly, name) for name in ("steps", "entropy")] == [
        column(straight, name) for name in ("steps", "entropy")
    ]


def test_the_users_columns_come_first_and_stay_text(cli, tmp_path):
    (tmp_path / "a.csv").write_text(f"position,z,a,b\n=1+1,-0.5,{RACED},{RIDDEN}\n")
    done = cli("read", tmp_path / "a.csv", "--grammar", HORSE, "--column", "a", "--column", "B")
    rows = list(csv.DictReader(io.StringIO(done.out)))
    assert list(rows[0])[:7] == ["own_position", "z", "a", "b", "column", "position", "word"]
    assert [rows[-1][name] for name in ("own_position", "z", "column", "word", "steps")] == [
        "'=1+1",
        "-0.5",
        "b",
        "fell.",
        "7",
    ]
    assert "written as 'own_position'" in done.err
    with pytest.raises(InputError, match="would be lost"):
        rllib_parse.read(tmp_path / "a.csv", grammar=HORSE, columns="a", out=tmp_path / "a.csv")


def test_parse_takes_a_table_and_a_reader(reader_run, tmp_path):
    (tmp_path / "a.tsv").write_text("id\ttext\n1\tthe barn fell\n2\tthe zebra fell\n3\t\n")
    rows = rllib_parse.parse(file=tmp_path / "a.tsv", grammar=HORSE)
    assert [(row["fields"]["id"], row.get("reason")) for row in rows] == [
        ("1", None),
        ("2", "the grammar lacks the word 'zebra'"),
        ("3", "it has no words"),
    ]
    [row] = rllib_parse.parse("The old horse fell.", run=reader_run)
    assert row["tree"].endswith("(NP (DT the) (JJ old) (NN horse)) (VP (VBD fell)))")


def test_reading_needs_no_ray(reader_run, fresh_python, tmp_path):
    code = "import sys, rllib_parse; rllib_parse.read(sys.argv[1], run=sys.argv[2], out=sys.argv[3])"
    code += "; print('ray' in sys.modules)"
    assert fresh_python(code, EXAMPLES / "stimuli.csv", reader_run, tmp_path / "out.csv") == "False\n"
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1 + 4 * 7


def test_a_run_that_reads_freely_is_refused(trained_run):
    with pytest.raises(InputError, match="trained to read freely"):
        rllib_parse.read([RACED], run=trained_run.path)


def test_the_compiled_site_layer_equals_plain_torch():
    torch.manual_seed(0)
    rng, tables = (
        np.random.default_rng(0),
        [torch.randn(size, 19, requires_grad=True) for size in (7, 5, 4)],
    )
    pairs = np.stack([np.repeat([2, -1, 0, 2, 1], 3), rng.integers(4, size=15)], 1)
    indices = rng.integers(-1, 7, (3, 4)), rng.integers(5, size=(3, 2)), pairs
    outer = torch.randn(15).relu()
    ours, plain = (score(*tables, *indices) for score in (score_sites, score_sites_in_torch))
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(scores, tables, outer) for scores in (ours, plain)))

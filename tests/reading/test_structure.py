import csv
from unittest.mock import Mock

import pytest

import rllib_parse
from rllib_parse import InputError
from rllib_parse.reading.readers.search import beliefs
from rllib_parse.reading.structure import node_counts
from tests.envs.chart.test_reading_variants import tree_of
from tests.reading.test_reading import HORSE, RACED, column


def rows_in(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_node_counts_by_hand():
    tags, counts = node_counts(tree_of("(S (NP (DT the) (NN dog)) (VP (VBD saw) (NP (PRP it))))"))
    assert tags == ["DT", "NN", "VBD", "PRP"]
    assert counts.T.tolist() == [[2, 0, 1, 1], [0, 1, 0, 3], [1, 1, 1, 1]]


def test_a_grammars_reader_gives_its_tree_and_says_where_it_has_none(tmp_path):
    texts = [f"{RACED} {RACED}", "The barn the.", ""]
    rows = rllib_parse.read(texts, grammar=HORSE, nodes=True, trees=tmp_path / "trees.csv")
    parses, trees = rllib_parse.parse(texts[0], grammar=HORSE), rows_in(tmp_path / "trees.csv")
    assert column(trees, "tree") == [*column(parses, "tree"), "", ""]
    assert column(trees, "sentence_number")[:2] == ["1", "2"] and trees[2]["note"] == "it has no tree"
    phrases = tree_of(parses[0]["tree"]).brackets().total()
    for name in ("top_down", "bottom_up", "left_corner"):
        assert sum(column(rows[:7], name)) == phrases and column(rows[14:], name) == [None] * 4


def test_the_searcher_changes_its_mind_in_view(searcher_run, cli, tmp_path):
    (stimuli := tmp_path / "stimuli.txt").write_text(RACED.replace("horse", "horse |"))
    flags = "--run", searcher_run, "--nodes", "--trees", tmp_path / "trees.csv", "--trees-at", "word"
    assert not cli("read", stimuli, *flags, "--out", tmp_path / "words.csv").status
    words, trees = rows_in(tmp_path / "words.csv"), rows_in(tmp_path / "trees.csv")
    assert (words[2]["tag"], words[2]["final_tag"], words[-1]["tag"]) == ("VBD", "VBN", "VBD+.")
    leading = [row["tree"] for row in trees if row["rank"] == "1"]
    assert ["(VBN raced)" in tree for tree in leading] == [False] * 6 + [True]
    for position in column(words, "position"):
        chances = [float(row["probability"]) for row in trees if row["position"] == position]
        assert chances == sorted(chances, reverse=True) and 0.5 < sum(chances) < 1.001
    first, _ = rllib_parse.read(stimuli, run=searcher_run, nodes=True, by="region")
    assert (first["final_tag"], first["sentence_number"], first["top_down"]) == ("DT NN", 1, 3)


def test_one_beam_gives_the_measures_the_trees_and_the_viewers_lists(searcher_run, tmp_path, monkeypatch):
    monkeypatch.setattr(beliefs, "beam_search", beam := Mock(wraps=beliefs.beam_search))
    plain = rllib_parse.read([RACED], run=searcher_run)
    for place in ("end", "word"):
        trees = tmp_path / f"{place}.csv"
        rows = rllib_parse.read([RACED], run=searcher_run, nodes=True, trees=trees, trees_at=place)
        assert all(row.items() >= plain_row.items() for row, plain_row in zip(rows, plain, strict=True))
    finished = rows_in(tmp_path / "end.csv")
    assert finished == [row for row in rows_in(tmp_path / "word.csv") if row["word"] == "fell."]
    assert finished[0]["tree"] in rllib_parse.view(searcher_run, RACED, tmp_path / "page.html").read_text()
    assert beam.call_count == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grammar": HORSE, "trees": "a.csv", "trees_at": "word"}, "only the searcher"),
        ({"grammar": HORSE, "trees_at": "word"}, "needs --trees"),
        ({"grammar": HORSE, "trees": "a.csv", "out": "a.csv"}, "a file each"),
        ({"only": "surprisal", "nodes": True}, "none is run"),
    ],
)
def test_a_clear_error(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        rllib_parse.read([RACED], **options)
    assert not list(tmp_path.iterdir())

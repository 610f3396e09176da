import pytest

import rllib_parse
from rllib_parse.core.metrics import summarise
from rllib_parse.core.play import play
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_scores import METRICS
from rllib_parse.envs.chart import baselines
from rllib_parse.envs.chart.packed import PackedChartEnv
from tests.envs.chart.grammars import HE_SIGHED

KEYS = ("trees", "rules", "max_rhs", "mean_edges", "mean_useful_edges", "optimal_steps", "optimal_return")
REFERENCE = {
    4: (75, 152, 7, 29.187, 12.453, 9.880, 2.780),
    5: (577, 1451, 7, 290.043, 35.901, 17.071, 0.982),
    6: (598, 2399, 8, 1441.241, 281.107, 24.881, -0.970),
    7: (496, 2600, 7, 3189.851, 975.460, 30.756, -2.439),
    8: (371, 2159, 7, 4168.135, 1343.202, 33.345, -3.086),
}


@pytest.mark.filterwarnings("ignore::rllib_parse.InputWarning")
@pytest.mark.parametrize(
    "height", [4, 5, 6, *(pytest.param(high, marks=pytest.mark.thorough) for high in (7, 8))]
)
def test_open_gives_the_reference_figures(open_corpus, height, monkeypatch):
    monkeypatch.setattr(baselines, "FILTERS", {})  # They take a minute, and have their own tests.
    figures = rllib_parse.stats(open_corpus, height=height)
    assert tuple(round(figures[key], 3) for key in KEYS) == REFERENCE[height]
    regrets = {name: results["regret"] for name, results in figures["baselines"].items()}
    assert regrets["oracle"] == 0
    # It needs no failed scan on a sentence that is as long as the word limit.
    assert round(regrets["planner"], 2) == {6: 1.96, 7: 1.83, 8: 1.74}.get(height, 2)
    if random_return := {4: -9.5, 5: -166}.get(height):
        assert figures["random_return"] == pytest.approx(random_return, rel=0.05)
    if prober := {4: 0.25, 5: 3.6, 6: 5.3}.get(height):
        assert regrets["prober"] == pytest.approx(prober, rel=0.15)


def test_the_prober_pays_for_a_prefix_that_parses():
    env = PackedChartEnv(
        grammar=rllib_parse.Grammar.from_text(HE_SIGHED), sentences=["He sighed", "He sighed He"]
    )
    # It builds a VP and an S that the longer sentence has no use for.
    assert [episode["regret"] for episode in play(env, baselines.prober)] == [0, 1.5]


def test_unfinished_and_unparsable_sentences_are_counted():
    grammar = rllib_parse.Grammar.from_text(HE_SIGHED)
    env = PackedChartEnv(grammar=grammar, sentences=["He sighed", "He sighed He", "He"], step_limit=9)
    results = summarise(play(env, baselines.oracle), METRICS)
    assert [results[key] for key in ("episodes", "unfinished", "no_parse", "f1")] == [3, 2, 1, None]


def test_f1_counts_phrases_as_multisets(tmp_path):
    tree = Tree("S", (Tree("NP", (Tree("NP", (Tree("N", ("a",)),)),)), Tree("V", ("b",))))
    assert tree.brackets() == {("S", 0, 2): 1, ("NP", 0, 1): 2}
    (tmp_path / "one.mrg").write_text(str(tree))
    env = PackedChartEnv(corpus=tmp_path, height=5, first_child="any", split="all")
    # The shortest parse has one NP of the two: precision 1 and recall 2/3.
    assert summarise(play(env, baselines.oracle), METRICS)["f1"] == pytest.approx(0.8)

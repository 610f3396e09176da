import pytest

import rllib_parse
from rllib_parse.core.registry import built_in_families


def test_several_are_compared_by_their_leaderboard_names_and_labelled_so(cli, tmp_path):
    rivals = "hierarchy", "sparse-ppo", "planner"
    against = rllib_parse.compare("sparse-best", *rivals)["against"]
    assert list(against) == ["hierarchy", "sparse-ppo", "planner"]
    means = [against[name]["open, height 5"]["b"]["mean"] for name in against]
    assert means == pytest.approx([1.06, 1.46, 2], abs=0.005)
    shown = cli("compare", "sparse-best", *rivals, "--out", tmp_path).out
    assert "sparse-best is better. A run of sparse-best beats one of planner" in shown


def test_it_shows_what_each_side_was_trained_with():
    task = rllib_parse.compare("paper-best", "best-rewards")["tasks"]["open, height 5"]
    assert (task["a"]["training_steps"], task["a"]["helps"]) == (1_000_000, ["oracle", "cues", "invented"])
    assert (task["b"]["training_steps"], task["b"]["helps"]) == (100_000, ["cues"])


@pytest.mark.parametrize(
    ("options", "has_cues"),
    [
        ({"encoder": "my_lab:SumEncoder"}, True),
        ({"encoder": "my_lab:SumEncoder", "inputs": "paper"}, False),
        ({"encoder": "my_models:SmallModule"}, False),
        ({"encoder": "rllib_parse:GRUModelV2"}, True),
    ],
)
def test_a_users_encoder_is_said_to_have_cues_only_if_it_is_given_them(
    ray_session, cli, tmp_path, options, has_cues
):
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    done = cli("train", "--algo", "a2c", "--steps", 64, "--validations", 0, *flags, "--out", tmp_path)
    assert not done.status and (", cues)" in done.err) == has_cues
    [task] = rllib_parse.compare(tmp_path, "random")["tasks"].values()
    assert task["a"]["helps"] == (["cues"] if has_cues else [])


def test_a_lag_or_an_effort_is_better_when_lower_and_a_depth_is_neither():
    directions = {
        name: family.metrics.is_higher_better(name)
        for family in built_in_families()
        for name in ("regret", "return", "steps", *family.metrics.score_names)
    }
    lags = {"average_lagging", "length_adaptive_lagging", "average_proportion"}
    assert {name for name, higher_is_better in directions.items() if higher_is_better is False} == {
        "regret",
        "steps",
        "expansions_a_token",
        "unlicensed",
        *lags,
    }
    assert {name for name, higher_is_better in directions.items() if higher_is_better is None} == {
        "depth",
        "left_f1",
        "right_f1",
        "lag",
        "after_last_word",
    }

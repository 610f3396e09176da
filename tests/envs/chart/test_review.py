"""The oracle's review of an episode, and its marks in `parse`."""

import re

import numpy as np
import pytest

import rllib_parse
from rllib_parse.core.play import play_out
from rllib_parse.envs.chart import baselines
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.review import review_episode
from tests.paths import ROOT

HORSE = ROOT / "examples/horse.cfg"
RACED = "the horse raced past the barn fell"
SLOT = np.zeros(1, np.int64)


@pytest.mark.parametrize("rules", [{}, {"end": "marked"}, {"reading": "self-paced"}, {"target": "gold"}])
def test_the_steps_are_the_fewest_plus_the_wasted(rules):
    env = PackedChartEnv(grammar=HORSE, **rules)
    rng = np.random.default_rng(0)
    for _ in range(10):
        env.reset_to_sentence(0, RACED)
        play_out(env, SLOT, baselines.random(env, rng))
        review = review_episode(env, 0)
        # The only parse has 7 words and 20 branches, and each takes one step.
        assert review.fewest_steps == 27 and review.corrections
        assert len(env.trajectory(0).choices) == 27 + len(review.corrections)


def test_a_correction_brings_the_end_nearer_and_a_wasted_step_does_not():
    env = PackedChartEnv(grammar=HORSE)
    env.reset_to_sentence(0, RACED)
    play_out(env, SLOT, baselines.random(env, np.random.default_rng(1)))
    choices = env.trajectory(0).choices.tolist()

    def steps_to_go(prefix):
        env.reset_to_sentence(0, RACED)
        for choice in prefix:
            env.step_one(0, choice)
        return env.shortest_finish(0)[0]

    corrections = review_episode(env, 0).corrections
    assert corrections
    for step, correction in corrections.items():
        before = steps_to_go(choices[:step])
        corrected = [*choices[:step], env.actions(0).index(correction)]
        assert (steps_to_go(choices[: step + 1]), steps_to_go(corrected)) == (before, before - 1)


def test_parse_marks_each_wasted_step_with_the_oracles_action():
    parses = rllib_parse.parse(run="universal", level=7)
    [row] = parses
    marks = re.findall(r"(?m)^ *(\d+)\. .*\n +\^ wasted\. The oracle would (.*)", parses.text)
    assert marks == [
        (str(step), action["oracle"]) for step, action in enumerate(row["actions"], 1) if action["oracle"]
    ]
    assert len(marks) == row["wasted_steps"] == row["steps"] - row["fewest_steps"] > 0
    assert f"The oracle takes {row['fewest_steps']} steps. Wasted steps: {len(marks)}." in parses.text


def test_the_oracle_wastes_nothing_and_the_gold_target_builds_no_forest():
    [row] = rllib_parse.parse(RACED, grammar=HORSE)
    assert (row["steps"], row["fewest_steps"], row["wasted_steps"]) == (27, 27, 0)
    parses = rllib_parse.parse(RACED, run="universal", grammar=HORSE, target="gold", max_forest=1)
    assert parses[0]["tree"] and "wasted_steps" not in parses[0] and "--target forest" in parses.text

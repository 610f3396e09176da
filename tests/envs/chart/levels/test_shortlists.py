import numpy as np
import pytest

from rllib_parse import InputError
from rllib_parse.envs.chart import baselines
from rllib_parse.envs.chart.encoders import merit
from rllib_parse.envs.chart.features.merits import CHOICE
from rllib_parse.envs.chart.packed import PackedChartEnv

SLOTS, KEPT = np.arange(4), (merit.ODDS, merit.PROSPECTS, merit.SHORTLISTS)


def begun(**rules):
    env = PackedChartEnv(tier="long", end="marked", split="validation", **rules)
    for slot in SLOTS:
        env.reset(slot, env.examples[slot])
    return env


@pytest.mark.parametrize("reading", ["free", "self-paced"])
def test_the_first_is_best_firsts_choice_and_what_is_kept_changes_nothing(reading, monkeypatch):
    monkeypatch.setattr(merit.SHORTLISTS, "size", 100)
    env, seen = begun(reading=reading), []
    player = baselines.best_first(env)
    for _ in range(70):
        seen.append(merit.shortlists(env.observe(SLOTS), None))
        listed, choices = seen[-1][..., CHOICE], player(SLOTS)
        assert choices.tolist() == np.where(listed[:, 0] == 0, 0, listed[:, 1]).tolist()
        assert not env.step(SLOTS, choices)[1].any()
    assert len(merit.SHORTLISTS) == 100 and len(merit.PROSPECTS) <= len(SLOTS) + merit.SPARE_EPISODES
    for step in (69, 40, 3):
        for kept in KEPT:
            kept.clear()
        states = [
            (own := env.trajectory(slot))._replace(choices=own.choices[:step], first=step) for slot in SLOTS
        ]
        np.testing.assert_equal(merit.shortlists(env.replay(states), None), seen[step])


def test_rules_that_do_not_fit_their_categories_are_refused():
    observations = begun().observe(SLOTS)
    observations.sequences["rules"].values[0, 1] = 900
    with pytest.raises(InputError, match="do not fit"):
        merit.shortlists(observations, None)

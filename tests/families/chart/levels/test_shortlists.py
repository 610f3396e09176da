import numpy as np
import pytest

from rllib_parse import InputError
from rllib_parse.families.chart import baselines
from rllib_parse.families.chart.kernels.merits import CHOICE
from rllib_parse.families.chart.models import shortlists
from rllib_parse.families.chart.packed import PackedChartEnv

SLOTS, KEPT = np.arange(4), (shortlists.ODDS, shortlists.PROSPECTS, shortlists.SHORTLISTS)


def begun(**rules):
    env = PackedChartEnv(tier="long", end="marked", split="validation", **rules)
    for slot in SLOTS:
        env.reset(slot, env.examples[slot])
    return env


@pytest.mark.parametrize("reading", ["free", "self-paced"])
def test_the_first_is_best_firsts_choice_and_what_is_kept_changes_nothing(reading, monkeypatch):
    monkeypatch.setattr(shortlists.SHORTLISTS, "size", 100)
    env, seen = begun(reading=reading), []
    player = baselines.best_first(env)
    for _ in range(70):
        seen.append(shortlists.shortlists(env.observe(SLOTS), None))
        listed, choices = seen[-1][..., CHOICE], player(SLOTS)
        assert choices.tolist() == np.where(listed[:, 0] == 0, 0, listed[:, 1]).tolist()
        assert not env.step(SLOTS, choices)[1].any()
    assert (
        len(shortlists.SHORTLISTS) == 100
        and len(shortlists.PROSPECTS) <= len(SLOTS) + shortlists.SPARE_EPISODES
    )
    for step in (69, 40, 3):
        for kept in KEPT:
            kept.clear()
        states = [
            (own := env.trajectory(slot))._replace(choices=own.choices[:step], first=step) for slot in SLOTS
        ]
        np.testing.assert_equal(shortlists.shortlists(env.replay(states), None), seen[step])


def test_rules_that_do_not_fit_their_categories_are_refused():
    observations = begun().observe(SLOTS)
    observations.sequences["rules"].values[0, 1] = 900
    with pytest.raises(InputError, match="do not fit"):
        shortlists.shortlists(observations, None)

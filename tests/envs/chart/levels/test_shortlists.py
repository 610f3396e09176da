import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

from rllib_parse import InputError
from rllib_parse.envs.chart import baselines
from rllib_parse.envs.chart.encoders import merit
from rllib_parse.envs.chart.features.merits import CHOICE
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.nn.building import build_model
from tests.options import chart_options

SLOTS = np.arange(4)


def begun(**rules):
    env = PackedChartEnv(tier="long", end="marked", split="validation", **rules)
    for slot in SLOTS:
        env.reset(slot, env.examples[slot])
    return env


@pytest.mark.parametrize("reading", ["free", "self-paced"])
def test_the_first_is_best_firsts_choice_and_what_is_kept_changes_nothing(reading):
    cache = merit.ShortlistCache(state_limit=100)
    env, seen = begun(reading=reading), []
    player = baselines.best_first(env)
    for _ in range(70):
        seen.append(cache.shortlists(env.observe(SLOTS), None))
        listed, choices = seen[-1][..., CHOICE], player(SLOTS)
        assert choices.tolist() == np.where(listed[:, 0] == 0, 0, listed[:, 1]).tolist()
        assert not env.step(SLOTS, choices)[1].any()
    assert len(cache.shortlist_by_state) == 100
    assert len(cache.span_fit_by_prefix) <= len(SLOTS) + merit.SPARE_EPISODES
    for step in (69, 40, 3):
        states = [
            trajectory._replace(choices=trajectory.choices[:step], first=step)
            for trajectory in map(env.trajectory, SLOTS)
        ]
        np.testing.assert_equal(merit.ShortlistCache().shortlists(env.replay(states), None), seen[step])


def test_models_share_one_cache_which_is_never_stored_and_is_freed_with_them(monkeypatch):
    monkeypatch.setattr(merit.ShortlistCache, "_shared", None)  # Other tests' models may still be alive.
    env = begun()
    actor, learner = (build_model(env.task, chart_options(encoder="merit")) for _ in range(2))
    keys, empty = list(actor.state_dict()), pickle.dumps(actor.cache)
    actor.infer(env.observe(SLOTS))
    assert learner.cache.shortlist_by_state
    assert list(actor.state_dict()) == keys and pickle.dumps(actor.cache) == empty
    assert copy.deepcopy(actor).cache is pickle.loads(pickle.dumps(actor)).cache is learner.cache

    cache = weakref.ref(actor.cache)
    del actor, learner
    gc.collect()
    assert cache() is None


def test_rules_that_do_not_fit_their_categories_are_refused():
    observations = begun().observe(SLOTS)
    observations.sequences["rules"].values[0, 1] = 900
    with pytest.raises(InputError, match="do not fit"):
        merit.ShortlistCache().shortlists(observations, None)

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from rllib_parse import InputError, make_packed
from rllib_parse.core.gymnasium_envs import ParsingVectorEnv
from rllib_parse.core.protocol import Trajectory
from rllib_parse.core.registry import IDS

# The tracks' ids need a download, and have tests of their own.
every_id = pytest.mark.parametrize("env_id", [name for name in IDS if "corpus" not in IDS[name]])


def random_play(env, observation, steps, seed=0):
    rng, results = np.random.default_rng(seed), []
    for _ in range(steps):
        results.append(env.step(rng.choice(np.flatnonzero(observation["action_mask"]))))
        observation = env.reset()[0] if results[-1][2] else results[-1][0]
    return results, observation


def arrays(packed):
    tables = [packed.states, packed.candidates, *packed.sequences.values()]
    return [array.tolist() for rows in tables for array in (rows.values, rows.offsets)]


@every_id
@pytest.mark.filterwarnings("error")
def test_check_env(env_id):
    check_env(gym.make(env_id).unwrapped)


@every_id
def test_a_seed_fixes_the_episodes(env_id):
    def play(seed):
        env = gym.make(env_id)
        return random_play(env, env.reset(seed=seed)[0], 150)[0]

    assert data_equivalence(play(3), play(3), exact=True)
    assert not data_equivalence(play(3), play(4))


@every_id
def test_a_pickle_goes_on_from_mid_episode(env_id):
    env = gym.make(env_id)
    _, observation = random_play(env, env.reset(seed=1)[0], 7)
    twin = pickle.loads(pickle.dumps(env))
    assert data_equivalence(
        random_play(env, observation, 150), random_play(twin, observation, 150), exact=True
    )


@every_id
@pytest.mark.parametrize("keywords", [{}, {"step_limit": 20}])
def test_the_vector_environment_matches_single_ones(env_id, keywords):
    if keywords:
        family_keywords = {"rllib_parse/Dependency-v0": {"labels": False}, "rllib_parse/Latent-v0": {}}
        family_keywords |= {
            "rllib_parse/Translation-v0": {"guesses": "verb"},
            "rllib_parse/Agenda-v0": {"word_budget": 3},
        }
        keywords = keywords | family_keywords.get(env_id, {"end": "marked"})
    compiled = gym.make_vec(env_id, 3, **keywords)
    singles = gym.make_vec(env_id, 3, vectorization_mode="sync", **keywords)
    packed = gym.make_vec(env_id, 3, observations="packed", **keywords)
    assert isinstance(compiled, ParsingVectorEnv) and compiled.observation_space == singles.observation_space
    ours, theirs, _ = (env.reset(seed=5) for env in (compiled, singles, packed))
    rng, endings = np.random.default_rng(0), 0
    for _ in range(300):
        assert data_equivalence(ours, theirs, exact=True)
        # A few of the actions are masked ones.
        actions = [
            rng.choice([*np.flatnonzero(mask)] * 4 + [len(mask) - 1]) for mask in ours[0]["action_mask"]
        ]
        ours, theirs, unpadded = (env.step(np.array(actions)) for env in (compiled, singles, packed))
        assert data_equivalence(ours[1:], unpadded[1:], exact=True)
        if (ours[2] | ours[3]).any():
            endings += 1
        else:
            assert arrays(compiled.task.family.pack(ours[0])[0]) == arrays(unpadded[0])
    assert endings


def test_padded_observations_are_the_callers_to_keep_or_to_change():
    env, reference = (
        gym.make_vec("rllib_parse/Height5-v0", 2, vectorization_mode=mode, capacity=256, step_limit=60)
        for mode in ("vector_entry_point", "sync")
    )
    ours, theirs = env.reset(seed=0)[0], reference.reset(seed=0)[0]
    kept, addresses, rng = [], set(), np.random.default_rng(0)
    for step in range(200):
        assert data_equivalence(ours, theirs, exact=True)
        addresses.add(ours["edges"].ctypes.data)
        if step % 20 == 0:
            kept.append((ours["edges"][1, :9], theirs["edges"][1, :9]))
        elif step % 3 == 0:
            ours["edges"] += 1
            ours["candidates"][:, :150, 2] = 7
        actions = np.array([rng.choice(np.flatnonzero(mask)) for mask in theirs["action_mask"]])
        ours, theirs = env.step(actions)[0], reference.step(actions)[0]
    assert all(np.array_equal(*pair) for pair in kept)
    assert len(addresses) <= len(kept) + 3


def test_replay_rebuilds_the_observations():
    env, slot, rng = make_packed("rllib_parse/Height6-v0"), np.arange(1), np.random.default_rng(0)
    env.reset(0, env.examples[0])
    seen = [env.observe(slot)]
    for _ in range(25):
        env.step(slot, rng.integers(seen[-1].candidates.sizes))
        seen.append(env.observe(slot))
    replayed = env.replay([env.trajectory(0)._replace(first=10)])
    assert replayed.candidates.values.tolist() == [
        row for observed in seen[10:] for row in observed.candidates.values.tolist()
    ]
    assert replayed.states.values.tolist() == [observed.states.values[0].tolist() for observed in seen[10:]]
    assert arrays(replayed)[4:] == arrays(seen[-1])[4:]
    with pytest.raises(ValueError, match="not licensed"):
        env.replay([Trajectory(0, np.array([7]))])
    with pytest.raises(InputError, match="task's examples"):
        env.replay([Trajectory(-1, np.array([0]))])


def test_a_copy_is_independent():
    env = make_packed("rllib_parse/Height5-v0")
    env.reset(0, 0)
    env.step(np.array([0]), np.array([0]))
    env.copy_from(env, 0, 1)
    env.step(np.array([1]), np.array([1]))
    assert env.observe(np.arange(2)).states["edges"].tolist() == [1, 2]


def test_the_vector_environment_resets_some_copies_as_gymnasiums_does():
    outcomes = []
    for mode in ("vector_entry_point", "sync"):
        envs = gym.make_vec("rllib_parse/Height4-v0", 3, vectorization_mode=mode)
        envs.reset(seed=4)
        envs.step([0, 0, 0])
        envs.reset(seed=10, options={"reset_mask": np.array([False, True, False])})
        outcomes.append((envs.step([0, 0, 0])[:4], envs.np_random_seed))
    assert outcomes[0][1] == (4, 11, 6) and data_equivalence(*outcomes)

"""A user's model gets from our engine just what Gymnasium would have given it."""

import gymnasium as gym
import numpy as np
import pytest

from rllib_parse import make_packed
from rllib_parse.core.protocol import Trajectory
from rllib_parse.core.registry import IDS
from rllib_parse.core.unpacking import boxes_of


@pytest.mark.parametrize("trim", [False, True])
@pytest.mark.parametrize("env_id", [name for name in IDS if "corpus" not in IDS[name]])
def test_unpacking_gives_gymnasiums_observations(env_id, trim):
    env, packed_env, rng = gym.make(env_id), make_packed(env_id), np.random.default_rng(0)
    expected, trajectories = [], []
    for index in (0, 1):
        observation, _ = env.reset(options={"index": index})
        expected.append({name: array.copy() for name, array in observation.items()})
        choices = []
        for _ in range(12):
            licensed = np.flatnonzero(observation["action_mask"])
            choice = rng.integers(len(licensed))
            observation, _, terminated, truncated, _ = env.step(licensed[choice])
            if terminated or truncated:
                break
            choices.append(choice)
            expected.append({name: array.copy() for name, array in observation.items()})
        trajectories.append(Trajectory(packed_env.examples[index], np.array(choices, np.int32)))

    task = packed_env.task
    padded = task.family.unpack(
        packed_env.replay(trajectories), boxes_of(env.observation_space), trim, task.grammar
    )
    assert padded.observations.keys() == expected[0].keys()
    for name, ours in padded.observations.items():
        theirs = np.stack([observation[name] for observation in expected])
        assert ours.dtype == theirs.dtype and (trim or ours.shape == theirs.shape)
        np.testing.assert_array_equal(ours, theirs[:, : ours.shape[1]], name)
        assert not theirs[:, ours.shape[1] :].any()
    assert padded.actions.tolist() == padded.observations["action_mask"].nonzero()[1].tolist()
    if trim and "candidates" in padded.observations:
        assert padded.observations["action_mask"][:, -1].any()

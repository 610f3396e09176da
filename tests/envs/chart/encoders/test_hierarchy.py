"""The manager's goals, and what each of the two levels is taught."""

import numpy as np
import pytest
import torch

import rllib_parse
from rllib_parse.envs.chart.features.goals import goal_stack
from rllib_parse.nn.building import build_model
from tests.options import chart_options
from tests.reading.test_reading import HORSE

SLOT = np.zeros(1, np.int64)
SUBJECT = ["scan"] * 4 + ["[0:1] D -> the *", "[0:1] NP -> D * N", "[1:2] N -> horse *", "[0:2] NP -> D N *"]
VERB = [*SUBJECT, "[0:2] S -> NP * VP", "[2:3] V -> raced *", "[2:3] VP -> V * PP"]


def offered(env):
    return [str(action.edge or "scan") for action in env.actions(0)]


def played(actions):
    sentences = ["the horse raced past the barn fell"]
    env = rllib_parse.make_packed(
        "rllib_parse/Chart-v0", grammar=str(HORSE), sentences=sentences, split="all"
    )
    env.reset(0, 0)
    for action in actions:
        env.step_one(0, offered(env).index(action))
    return env


def hierarchy(env):
    return build_model(env.task, chart_options(encoder="hierarchy", hidden_size=8))


@pytest.mark.parametrize(
    ("actions", "goals"),
    [
        (SUBJECT[:7], ["[0:1] NP -> D * N"]),
        (SUBJECT, []),
        ([*VERB, "scan"], ["[0:2] S -> NP * VP", "[2:3] VP -> V * PP"]),
        ([*VERB, "[2:3] VBN -> raced *"], ["[0:2] S -> NP * VP"]),
        ([*VERB, "[0:2] NP -> NP * RC"], ["[0:2] NP -> NP * RC"]),
    ],
)
def test_goals_are_set_reached_and_given_up(actions, goals):
    env = played(actions)
    stack = goal_stack(env.grammar.tables, env.observe(SLOT).sequences["edges"].values)
    assert [actions[row] for row in stack] == goals


def test_the_worker_is_taught_to_keep_to_its_goal():
    env = played(VERB)
    model, names = hierarchy(env), offered(env)
    batch = model.tensors(env.observe(SLOT))

    def left_free(*free):
        costs = model.goal_costs(batch, torch.tensor([float(name not in free) for name in names]))
        return {name for name, cost in zip(names, costs, strict=True) if cost == 0}

    within, beneath, elsewhere = "[3:4] P -> past *", "[2:3] VBN -> raced *", "[0:2] NP -> NP * RC"
    assert left_free("scan", within, beneath, elsewhere) == {"scan", within}
    assert left_free("scan", beneath, elsewhere) == {"scan", beneath}
    assert left_free(elsewhere) == {elsewhere}


def test_the_worker_scores_only_ordinary_actions_for_its_goal():
    env = played(VERB)
    model = hierarchy(env)
    before = model.infer(env.observe(SLOT))[0]
    model.output.bias.data += 1
    moved = model.infer(env.observe(SLOT))[0] > before
    assert set(np.array(offered(env))[moved]) == {"scan", "[3:4] P -> past *"}

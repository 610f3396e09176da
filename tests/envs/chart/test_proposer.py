"""Agents that compose their actions."""

import dataclasses

import numpy as np
import pytest
import torch

import rllib_parse
from rllib_parse import InputError
from rllib_parse.core.play import play
from rllib_parse.envs.chart.composing_player import ComposingPlayer
from rllib_parse.envs.chart.encoders.catalogue import ENCODERS
from rllib_parse.envs.chart.kernels import proposals
from rllib_parse.envs.chart.kernels.composing import composed_actions, composed_choices
from rllib_parse.nn.building import build_model, model_options

SLOT = np.arange(1)


@pytest.fixture(scope="module")
def run(ray_session, tmp_path_factory):
    out = tmp_path_factory.mktemp("generating") / "run"
    rllib_parse.train("best", actions="generate", steps=20_000, validations=0, out=out)
    return out


def test_an_action_is_labelled_as_the_environment_would_answer_it():
    env, rng = rllib_parse.make_packed("rllib_parse/Height5-v0"), np.random.default_rng(0)
    tables, licensed = env.grammar.tables, 0
    for example in env.examples[:3]:
        env.reset(0, example)
        while not env.step_one(0, int(rng.integers(len(env.observe(SLOT).candidates))))[1]:
            observation = env.observe(SLOT)
            edges = observation.sequences["edges"].values
            features, labels = proposals.labelled_actions(tables, edges, observation.candidates.values)
            actions = proposals.actions_with_latest_edge(tables, edges)
            answers = composed_choices(env.pool, np.zeros(len(actions), np.int64), composed_actions(actions))
            all_features = proposals.action_features(tables, edges, actions)
            accepted = {tuple(row) for row in all_features[answers >= 0].tolist()}
            assert {tuple(row) for row in features[labels].tolist()} <= accepted
            assert not {tuple(row) for row in features[~labels].tolist()} & accepted
            licensed += labels.sum()
    assert licensed > 50


def test_it_learns_to_do_without_the_candidates(run, cli):
    generated = cli("evaluate", run, "--json").json()
    selected = cli("evaluate", run, "--json", "--actions", "select").json()
    assert generated["agent"] == f"{selected['agent']}, which generates its actions"
    assert generated["unlicensed"] < 0.05 and selected["unlicensed"] is None
    assert generated["unfinished"] == 0 and generated["efficiency"] > selected["efficiency"] - 0.05 > 0.8


def test_its_player_never_reads_the_candidates(run, monkeypatch):
    policy = rllib_parse.load_policy(run)
    env = policy.make_env(split="test")
    expected, observe = play(env, policy.player), env.observe
    monkeypatch.setattr(env, "observe", lambda slots: dataclasses.replace(observe(slots), candidates=None))
    assert play(env, policy.player) == expected


def test_an_untrained_agent_is_stopped_after_its_refusals(ray_session, tmp_path):
    results = rllib_parse.train("best", actions="generate", steps=0, validations=0, out=tmp_path / "run")
    assert results["unfinished"] == results["episodes"] and results["unlicensed"] > 0.9
    words = rllib_parse.load_policy(tmp_path / "run").task.examples[0].words
    assert (
        rllib_parse.parse([words], run=tmp_path / "run")[0]["reason"] == "100 of its actions were unlicensed"
    )


@pytest.mark.parametrize("encoder", [name for name in ENCODERS if name not in ("table", "merit")])
def test_any_encoder_scores_wrong_proposals_and_none_is_tried_twice(task, encoder):
    torch.manual_seed(0)
    options = model_options(task.family, {"encoder": encoder, "hidden_size": 8, "actions": "generate"})
    model = build_model(task, options).eval()
    model.action_proposer.situation_weights.data.fill_(1)  # It now proposes every action.
    env = rllib_parse.make_packed("rllib_parse/Chart-v0", task=task)
    env.reset(0, env.examples[0])
    player, tried = ComposingPlayer(model.action_proposer, model, env), []
    for step in range(40):
        observation = env.observe(SLOT)
        action = player.compose(SLOT, observation.sequences, observation.states)
        if step % 8 == 0:  # The chart must grow, whatever the model prefers.
            env.step(SLOT, observation.candidates.sizes // 2)
        else:
            env.step(SLOT, composed_choices(env.pool, SLOT, action))
        tried += [tuple(action[0])] if action[0, 0] else []
    assert len(set(tried)) == len(tried)
    assert env.metrics(0)["masked_actions"] > 0


def test_a_modelv2_keeps_its_proposer_in_dqns_target_and_in_the_average(ray_session, tmp_path):
    options = {
        "algo": "dqn",
        "steps": 1024,
        "learning_starts": 128,
        "average_fraction": 0.5,
        "validations": 0,
    }
    results = rllib_parse.train(
        encoder="rllib_parse:GRUModelV2", hidden_size=8, actions="generate", out=tmp_path / "run", **options
    )
    assert results["unlicensed"] is not None
    assert rllib_parse.evaluate(tmp_path / "run", actions="select")["unfinished"] == 0


class RewardedByEdges(rllib_parse.RewardModel):
    def __init__(self, grammar, options):
        super().__init__()
        self.score, self.reward = torch.nn.Parameter(torch.zeros(1)), torch.nn.Parameter(torch.zeros(1))

    def forward(self, batch, memory=None, values=False):
        return rllib_parse.Scores(self.score * batch.candidates["dot"], self.score.expand(len(batch.states)))

    def appraise(self, batch, inputs):
        return rllib_parse.Appraisal(self.reward.expand(len(batch.states)), (self.reward - 1).square().sum())


def test_a_reward_network_and_a_proposer_both_learn(ray_session, tmp_path):
    options = {"encoder": RewardedByEdges, "actions": "generate", "validations": 0, "test": False}
    for steps in 0, 2048:
        rllib_parse.train(steps=steps, out=tmp_path / str(steps), **options)
    before, after = (rllib_parse.load_policy(tmp_path / name).model for name in ("0", "2048"))
    assert after.reward > before.reward
    assert not after.action_proposer.situation_weights.equal(before.action_proposer.situation_weights)


def test_it_parses_a_users_sentence(run, cli):
    words = rllib_parse.load_policy(run).task.examples[0].words
    [row] = cli("parse", "--run", run, "--actions", "generate", "--json", " ".join(words)).json()
    assert row["tree"].startswith("(S") and len(row["actions"]) == row["steps"]


def test_a_function_is_evaluated_on_the_actions_that_it_composes():
    def scans(observation):
        assert "candidates" not in observation
        return 0, 0, 0

    results = rllib_parse.evaluate(scans, actions="generate", step_limit=20, per_sentence=True)
    scans_licensed = [len(sentence["words"]) + 1 for sentence in results["sentences"]]
    assert results["unlicensed"] == pytest.approx(1 - np.mean(scans_licensed) / 20)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"algo": "tabular"}, "needs a network"),
        ({"algo": "ppo", "api_stack": "modelv2"}, "rlmodule stack"),
        ({"reading": "self-paced"}, "--reading free"),
        ({"tier": "easy"}, "one grammar"),
        ({"encoder": "merit"}, "another --encoder"),
    ],
)
def test_training_refuses_what_could_not_generate(ray_session, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        rllib_parse.train(actions="generate", out=tmp_path / "run", **options)


def test_only_a_trained_proposer_generates(run, trained_run):
    with pytest.raises(InputError, match="Train one with --actions generate"):
        rllib_parse.evaluate(trained_run.path, actions="generate")
    with pytest.raises(InputError, match="--reading free"):
        rllib_parse.parse("He sighed", run=run, reading="self-paced")

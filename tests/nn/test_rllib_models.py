"""A user's TorchModelV2 or TorchRLModule, on our engine and through our commands."""

import runpy
from copy import deepcopy

import gymnasium as gym
import my_models
import numpy as np
import pytest
import torch
from chart_model import ChartModel
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.models import ModelCatalog

import rllib_parse
from rllib_parse import InputError
from rllib_parse.core.protocol import Trajectory
from rllib_parse.nn.building import build_model, model_options_from_config
from rllib_parse.nn.weights import numpy_weights
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.logs import read_rows
from rllib_parse.runs.resolving import train_options
from tests.paths import ROOT

pytestmark = pytest.mark.usefixtures("ray_session")
EXAMPLE = {"encoder": "chart_model:ChartModel", "custom_model_config": {"size": 16}}
PAPERS = ["RNN", "GRU", "LSTM", "BiRNN", "BiGRU", "BiLSTM", "Attention"]
BRIEF_ITERATIONS = {"min_sample_timesteps_per_iteration": 64, "min_time_s_per_iteration": 0}


def trained_weights(config):
    algorithm = config.training(steps_per_iteration=512).debugging(seed=0).build_algo()
    algorithm.train()
    return numpy_weights(algorithm.current_model())


def configured(task, **options):
    return algorithm_config(train_options(validations=0, **options), task)


@pytest.mark.parametrize("algo", ["dqn", "a2c", "ppo"])
def test_a_modelv2_learns(algo, tmp_path):
    results = rllib_parse.train(algo=algo, lr=0.01, steps=12000, validations=0, out=tmp_path, **EXAMPLE)
    assert results["regret"] < results["baselines"]["random"]["regret"] / 2


@pytest.mark.parametrize(("encoder", "algo"), [("SmallModelV2", "ppo"), ("SmallModule", "dqn")])
def test_its_run_resumes_and_opens_in_every_command(encoder, algo, cli, tmp_path):
    run, options = tmp_path / "run", {"encoder": f"my_models:{encoder}", "custom_model_config": {"size": 3}}
    rllib_parse.train(algo=algo, steps=256, validations=0, out=run, **options)
    done = cli("train", "--out", run, "--resume", "--steps", 512, "--json")
    results = done.json()
    assert results["training"]["steps"] >= 512 and "cues" not in done.err
    assert rllib_parse.load_policy(run).model.network.network.embedding.embedding_dim == 3
    assert cli("evaluate", run, "--json").json()["regret"] == results["regret"]
    assert "rewards alone" in cli("compare", run, "random", "--out", tmp_path / "compared").out
    assert "(S" in cli("parse", "--run", run, "the horse fell").out
    assert cli("view", run, "the horse fell", "--out", tmp_path / "page.html").status == 0


def test_the_policy_acts_as_the_bare_model_does_on_gymnasiums_observations(task):
    algorithm = configured(task, algo="a2c", **EXAMPLE).training(steps_per_iteration=512).build_algo()
    algorithm.train()
    policy, env, done = algorithm.policy(), gym.make("rllib_parse/Height4-v0", task=task), False
    observation, _ = env.reset(seed=0)
    while not done:
        inputs = {name: torch.from_numpy(array)[None] for name, array in observation.items()}
        action = int(policy.model.network.forward({"obs": inputs}, [], None)[0].argmax())
        assert action == policy.act(observation)
        observation, _, done, _, _ = env.step(action)


def test_every_way_to_name_a_model_trains_the_same_weights(task):
    def ours():
        return configured(task, algo="a2c").rl_module(model_config={})

    ModelCatalog.register_custom_model("chart", ChartModel)
    expected = trained_weights(configured(task, algo="a2c", **EXAMPLE))
    for name in (ChartModel, "chart", "chart_model.ChartModel"):
        config = ours().training(model={"custom_model": name, "custom_model_config": {"size": 16}})
        np.testing.assert_equal(trained_weights(config), expected)

    options = {"encoder": "my_models:SmallModule", "custom_model_config": {"size": 3}}
    spec = RLModuleSpec(my_models.SmallModule, model_config={"size": 3})
    np.testing.assert_equal(
        trained_weights(ours().rl_module(rl_module_spec=spec)),
        trained_weights(configured(task, algo="a2c", **options)),
    )


def test_padding_to_the_batch_gives_the_same_scores_from_far_less_memory():
    task = rllib_parse.load_task(tier="easy", levels=20)
    env = rllib_parse.make_packed("rllib_parse/Grammars-v0", task=task)
    observations = env.replay([Trajectory(example, np.zeros(2, np.int32)) for example in env.examples[:4]])
    scores, sizes = [], []
    for padding in ("capacity", "batch"):
        settings = configured(task, tier="easy", levels=20, padding=padding, **EXAMPLE).model_settings
        torch.manual_seed(0)
        model = build_model(task, model_options_from_config(settings))
        scores.append(model.infer(observations)[0])
        sizes.append(sum(array.nbytes for array in model.prepare(observations)["observations"].values()))
    np.testing.assert_allclose(*scores, atol=1e-6)
    assert sizes[0] > 20 * sizes[1]


def test_a_modelv2s_own_loss_is_descended_and_its_metrics_are_logged(tmp_path):
    rllib_parse.train(algo="a2c", encoder="my_models:Pulled", lr=0.1, steps=4096, validations=0, out=tmp_path)
    assert float(read_rows(tmp_path / "metrics.csv")[-1]["pulled"]) == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "my_models:Recurrent"}, "keeps a state between steps"),
        ({"encoder": "my_models:SmallModelV2", "modelv2_config": {"use_lstm": True}}, "keeps a state"),
        ({"encoder": "my_models:FixedWidth", "padding": "batch"}, "give --padding capacity"),
        ({"encoder": "rllib_parse:GRUModelV2", "custom_model_config": {"hiden_size": 8}}, "'hidden_size'"),
        ({"encoder": "my_models:CandidateNetwork"}, "TorchModelV2 or TorchRLModule"),
    ],
)
def test_a_model_that_cannot_be_served_is_refused_with_the_cause(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        rllib_parse.train(algo="a2c", steps=128, out=tmp_path / "run", **options)


@pytest.mark.parametrize("name", PAPERS)
def test_each_of_the_papers_modelv2s_trains_as_its_encoder_does(task, name):
    named, plain = (
        trained_weights(configured(task, algo="a2c", encoder=encoder, hidden_size=8))
        for encoder in (f"rllib_parse:{name}ModelV2", name.lower())
    )
    np.testing.assert_equal({key.removeprefix("network.scorer."): named[key] for key in named}, plain)


def test_a_subclass_that_overrides_forward_gets_padded_batches_and_the_same_scores(task):
    env = rllib_parse.make_packed("rllib_parse/Height4-v0", task=task)
    observations = env.replay([Trajectory(env.examples[0], np.zeros(3, np.int32))])
    models = []
    for encoder in ("my_models:OverridingGRU", "rllib_parse:GRUModelV2"):
        settings = configured(task, encoder=encoder, hidden_size=8).model_settings
        torch.manual_seed(0)
        models.append(build_model(task, model_options_from_config(settings)))
    assert [type(model).__name__ for model in models] == ["PaddedModelV2", "PackedModelV2"]
    np.testing.assert_allclose(*(model.infer(observations)[0] for model in models), atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"algo": "dqn", "learning_starts": 32, **EXAMPLE},
        {"algo": "a2c", "encoder": "rllib_parse:AttentionModelV2", "hidden_size": 8},
        {"algo": "a2c", "track": "grammars", "levels": 20, "hidden_size": 8},
    ],
    ids=["plain", "attention", "grammars"],
)
def test_the_older_stack_trains_it_too(options):
    options = train_options(api_stack="modelv2", validations=0, algo_options=BRIEF_ITERATIONS, **options)
    algorithm = algorithm_config(options, options.family.build_task(options)).build_algo()
    before = deepcopy(numpy_weights(algorithm.current_model()))
    algorithm.train()
    after = numpy_weights(algorithm.policy().model)
    assert any((before[name] != after[name]).any() for name in before)
    assert all(np.isfinite(array).all() for array in after.values())


def test_the_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples/chart_model.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) < 2  # The random policy's regret is over 4.

"""Programs that were written against the release's import paths."""

import inspect
import pickle
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from unittest import mock

import pytest

import rllib_parse

RELEASED = {
    module: names
    for module, *names in map(str.split, Path(__file__).with_name("interface.txt").read_text().splitlines())
}


def test_every_released_name_is_there_and_takes_its_arguments():
    changed = []
    for module, entries in RELEASED.items():
        for name, _, listed in (entry.removesuffix(")").partition("(") for entry in entries):
            found = attrgetter(name)(import_module(module))
            if listed and callable(found):
                parameters = inspect.signature(getattr(found, "py_func", found)).parameters
                now = [
                    one
                    for one in parameters
                    if one not in ("self", "cls") and "*" not in str(parameters[one])
                ]
                if now[: listed.count(",") + 1] != listed.split(","):
                    changed.append(f"{module}.{name}({listed}): {now}")
    assert not changed


def test_old_paths_give_the_present_objects_and_mocks_reach_them():
    from rllib_parse.envs import core
    from rllib_parse.envs.task import Task

    from rllib_parse.families.chart.kernels import stepping
    from rllib_parse.training.runs import run

    assert Task is rllib_parse.Task is pickle.loads(b"crllib_parse.envs.task\nTask\n.")
    assert core.step is stepping.step and rllib_parse.errors.InputError is rllib_parse.InputError
    train = run.train
    with mock.patch("rllib_parse.training.run.train") as stand_in:
        assert run.train is stand_in
    assert run.train is train
    with pytest.raises(ImportError):
        from rllib_parse.envs.task import never_there  # noqa: F401


@pytest.mark.parametrize("env", ["chart", "dependency"])
def test_the_released_options_configure_the_environment_as_todays_do(env):
    from rllib_parse.training.build import algorithm_config
    from rllib_parse.training.options import TrainOptions

    from rllib_parse.training.config.options import train_options

    released, today = TrainOptions(env=env), train_options(env=env)
    task = released.family.build_task(released)
    assert algorithm_config(released, task).env_config == algorithm_config(today, task).env_config


def test_a_released_script_gives_what_it_did():
    from rllib_parse.envs.options import DependencyOptions
    from rllib_parse.models.options import ModelOptions
    from rllib_parse.training.build import algorithm_config
    from rllib_parse.training.options import TrainOptions

    from rllib_parse.evaluation.play import play, summarise
    from rllib_parse.models.policy import Policy
    from rllib_parse.models.scorer import build_model

    options = TrainOptions(env="dependency", labels=False, hidden_size=4, algo="dagger")
    task = options.family.build_task(options)
    assert (options.encoder, options.height, task.family.takes("height")) == ("window", 4, False)
    assert algorithm_config(options, task).env_config["labels"] is False
    shape = options.part(ModelOptions)
    policy = Policy(build_model(task.grammar, shape), task, shape, DependencyOptions())
    results = summarise(play(policy.make_env(split="test"), policy.player))
    assert results["f1"] is None and results["las"] < results["uas"] < 60
    assert rllib_parse.make_packed("rllib_parse/Chart-v0").problem(0).words
    with pytest.raises(rllib_parse.InputError, match="'height' does not apply"):
        TrainOptions.checked({"env": "dependency", "height": 5})

import pytest

import rllib_parse


@pytest.fixture(scope="session")
def parser_run(ray_session, tmp_path_factory):
    out = tmp_path_factory.mktemp("parser") / "run"
    options = {"algo": "dagger", "lr": 0.003, "dropout": 0.3, "envs_per_runner": 128, "rollout_length": 4}
    rllib_parse.train(env="dependency", **options, hidden_size=64, steps=40_000, validations=1, out=out)
    return out

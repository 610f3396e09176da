import pytest

import rllib_parse


@pytest.fixture(scope="session")
def reader_run(ray_session, tmp_path_factory):
    out = tmp_path_factory.mktemp("reader") / "run"
    small = {"hidden_size": 32, "envs_per_runner": 32, "rollout_length": 8, "batch_size": 256, "lr": 0.01}
    rllib_parse.train("reader", steps=16000, validations=0, word_budget=30, out=out, **small)
    return out

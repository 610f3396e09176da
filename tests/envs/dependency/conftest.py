import pytest

import rllib_parse


@pytest.fixture(scope="session")
def parser_run(ray_session, tmp_path_factory):
    out = tmp_path_factory.mktemp("parser") / "run"
    rllib_parse.train("best", env="dependency", hidden_size=64, steps=40_000, validations=1, out=out)
    return out

"""The scaling benchmark is seldom run, and mostly on other machines, so this keeps it working."""

import pytest

from benchmarks import cores
from rllib_parse.rllib.learner import ArrayLearner


@pytest.mark.thorough
def test_every_layout_takes_as_many_updates(ray_session, monkeypatch):
    descend, descents = ArrayLearner.descend, []
    monkeypatch.setattr(ArrayLearner, "descend", lambda *args: descents.append(descend(*args)))
    for name, size in {"EPISODES": 8, "LENGTH": 4, "BATCH": 16}.items():
        monkeypatch.setattr(cores, name, size)
    job, counts = cores.BEST._replace(rounds=1, is_validated=False), []
    for _ in cores.against_one_core(job, [cores.Layout(runners=2)], "sample"):
        counts.append(len(descents))
        descents.clear()
    assert counts == [2 * (cores.UNTIMED_ROUNDS + cores.PARTS)] * 2

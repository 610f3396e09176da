"""The scaling benchmark is seldom run, and mostly on other machines, so this keeps it working."""

import pytest

from benchmarks import cores


@pytest.mark.slow
def test_each_layout_trains_and_is_compared_with_one_core(ray_session, monkeypatch):
    monkeypatch.setattr(cores, "SECONDS", 1)
    monkeypatch.setitem(cores.JOBS, "small", {"algo": "a2c", "hidden_size": 8})
    one_core, *others = cores.against_one_core("small", [cores.Layout(workers=2), cores.Layout(runners=1)])
    assert all(row.ours > 0 for row in [one_core, *others])
    assert [row.baseline for row in others] == [one_core.ours] * 2

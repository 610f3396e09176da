import pytest
import torch

from rllib_parse.nn import fitting
from rllib_parse.utils import progress


def fitted(saved, stop_at=None):
    """The weights, and the number of batches that were learnt from."""
    torch.manual_seed(0)
    network, batches = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(50, 1)), []
    items = [([float(number + place) for place in range(50)],) for number in range(10)]

    def loss(rows):
        if len(batches) == stop_at:
            raise KeyboardInterrupt
        batches.append(rows)
        return network(torch.tensor(rows)).square().mean()

    fitting.fit(network, lambda: items, loss, 3, 0.01, "Fitting", saved)
    return network[1].weight, len(batches)


def test_stopped_training_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "SAVE_SECONDS", 0)
    whole, count = fitted(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path / "stopped", stop_at=7)
    for left in (count - 7, 0):
        weights, taken = fitted(tmp_path / "stopped")
        assert taken == left and torch.equal(weights, whole)


def test_a_log_hears_of_progress(tmp_path, monkeypatch, capsys):
    fitted(tmp_path / "quick")
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    fitted(tmp_path / "slow")
    assert " 40% Fitting\n" in capsys.readouterr().err

"""What only CUDA can show."""

import numpy as np
import pytest
import torch

import rllib_parse
from tests.rllib.gpu.cases import MODELS, OWN_RUNNERS, STOCK_RUNNERS, Trial, small_run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize(("encoder", "inputs"), MODELS)
def test_every_model_computes_there_what_it_does_on_a_cpu(encoder, inputs, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # It keeps only ten bits.
    on_cpu, on_gpu = Trial(encoder, inputs, "cpu"), Trial(encoder, inputs, "cuda")
    on_cpu.learn()
    on_gpu.learn()
    for ours, theirs in zip(on_gpu.arrays(), on_cpu.arrays(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("case", [*OWN_RUNNERS, *STOCK_RUNNERS])
def test_a_run_resumes_there_and_moves_to_a_cpu_and_back(ray_session, case, tmp_path):
    preset, flags = OWN_RUNNERS.get(case) or (None, STOCK_RUNNERS[case])
    flags, out, results = small_run(flags, tmp_path), tmp_path / "run", []
    rllib_parse.train(preset, out=out, validations=0, device="cuda", **flags)
    for times, device in enumerate(["cuda", "cpu", "cuda"], 2):
        steps = times * flags["steps"]
        summary = rllib_parse.train(out=out, resume=True, steps=steps, device=device, watcher=results.append)
        assert results[-1]["device"].startswith(device) and results[-1]["steps"] >= steps
    assert rllib_parse.evaluate(out, split="train")["return"] == pytest.approx(summary["return"], rel=0.05)
    rllib_parse.export(out, tmp_path / "exported")


@pytest.mark.parametrize("layout", ["workers", "learners"])
def test_two_processes_learn_on_one_gpu(ray_session, layout, tmp_path):
    results = []
    flags = {"algo": "ppo", "hidden_size": 32, "lr": 0.005, "steps": 12_000, "validations": 0, layout: 2}
    summary = rllib_parse.train(out=tmp_path / "run", gpus_per_learner=0.5, watcher=results.append, **flags)
    assert results[-1]["device"].startswith("cuda")
    assert summary["regret"] < summary["baselines"]["random"]["regret"] / 2

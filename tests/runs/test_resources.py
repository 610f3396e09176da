"""Which device a run takes, and what it says of that."""

import os
import signal
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import rllib_parse
from rllib_parse import InputError
from rllib_parse.rllib.cluster import confined
from rllib_parse.runs.launcher import fit
from rllib_parse.utils.errors import InputWarning
from rllib_parse.utils.files import cache_folder

pytestmark = pytest.mark.usefixtures("ray_session")
SMALL = {"algo": "a2c", "steps": 128, "hidden_size": 8}
no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")


@pytest.fixture
def old_card(monkeypatch):
    """Torch lists it, and has no kernels for it."""
    ones = torch.ones

    def refusing(*shape, device=None, **keywords):
        if str(device) == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nCompile with TORCH_USE_CUDA_DSA")
        return ones(*shape, device=device, **keywords)

    class Seen:
        cuda = type("Cuda", (), {"is_available": staticmethod(lambda: True)})
        device, ones = torch.device, staticmethod(refusing)

    monkeypatch.setattr("rllib_parse.runs.resources.torch", Seen)


def test_an_unusable_gpu_is_passed_over_with_its_reason(old_card, tmp_path):
    results = []
    with pytest.warns(
        InputWarning, match="learning is on the CPU: CUDA error: no kernel image is available$"
    ):
        rllib_parse.train(out=tmp_path, watcher=results.append, **SMALL)
    assert results[-1]["device"] == "cpu"


def test_an_unusable_gpu_that_was_asked_for_is_an_error(old_card, tmp_path):
    with pytest.raises(InputError, match=r"cannot be used: CUDA error: no kernel image.*--device cpu"):
        rllib_parse.train(out=tmp_path / "run", device="cuda", **SMALL)
    assert not (tmp_path / "run").exists()


def test_the_device_is_printed(cli, tmp_path):
    done = cli("train", "--algo", "a2c", "--steps", 128, "--device", "cpu", "--out", tmp_path)
    assert not done.status and done.err.count("Learning on cpu\n") == 1


@no_gpu
@pytest.mark.parametrize(
    "command",
    [
        "train --out {folder}/run",
        "sweep tune_configs/smoke.yaml --out {folder}/sweep",
        "reproduce --agents dqn-gru --heights 4 --seeds 0 --out {folder}/paper",
    ],
)
def test_every_command_that_trains_hears_the_choice(cli, command, tmp_path):
    done = cli(*command.format(folder=tmp_path).split(), "--device", "cuda")
    assert done.status and "GPU" in done.err and done.err.count("\n") == 1


@pytest.mark.thorough
@no_gpu
def test_a_benchmark_with_a_learner_runs_where_ray_counts_a_gpu(fresh_python, tmp_path):
    code = """
import sys, ray, rllib_parse
from rllib_parse.rllib.cluster import confined
with confined():
    ray.init(address="local", num_cpus=2, num_gpus=1, include_dashboard=False)
rllib_parse.benchmark(algo="a2c", steps=128, hidden_size=8, learners=1, runs=1, out=sys.argv[1])
"""
    fresh_python(code, tmp_path)
    assert list(tmp_path.rglob("results.json"))


BARE_BUILD = """
import os, psutil, ray, rllib_parse
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
rllib_parse.PPOConfig().environment("rllib_parse/Height4-v0").build_algo()
services = [process for process in psutil.Process().children() if process.name() in ("raylet", "gcs_server")]
homes = {process.environ()["HOME"] for process in services}
assert len(services) == 2 and all(os.path.exists(f"{home}/ray_bootstrap_config.yaml") for home in homes)
assert os.environ["HOME"] not in homes
links = [link for process in services for link in process.net_connections()]
hosts = {link.laddr.ip for link in links if link.status == "LISTEN"}
assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}, hosts
assert ray.cluster_resources()["CPU"] == 1
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system cannot pin a process")
def test_the_ray_that_build_algo_starts_is_confined_and_has_only_the_allowed_cores(fresh_python, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    environment |= {"HOME": str(tmp_path), "RLLIB_PARSE_CACHE": str(cache_folder())}
    with tempfile.TemporaryDirectory() as folder:  # In which no running Ray can be found.
        fresh_python(BARE_BUILD, env=environment | {"RAY_TMPDIR": folder})


def test_ray_is_confined_under_each_systems_names(monkeypatch):
    addresses = {"Wi-Fi": "10.0.0.2", "Loopback Pseudo-Interface 1": "127.0.0.1"}
    interfaces = {name: [SimpleNamespace(address=address)] for name, address in addresses.items()}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: interfaces)
    with confined():
        assert os.environ["GLOO_SOCKET_IFNAME"] == "Loopback Pseudo-Interface 1"
        assert Path(os.environ["USERPROFILE"], "ray_bootstrap_config.yaml").exists()


def test_tune_stops_where_there_is_no_sigusr1(monkeypatch, tmp_path):
    monkeypatch.delattr(signal, "SIGUSR1")
    assert fit(SimpleNamespace(fit=lambda: SimpleNamespace(errors=[])), tmp_path).errors == []
    with pytest.raises(KeyboardInterrupt):
        fit(SimpleNamespace(fit=lambda: signal.raise_signal(signal.SIGINT)), tmp_path)

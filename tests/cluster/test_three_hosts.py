"""Takes cluster/lab.yaml from `ray up` to `ray down`. CONTRIBUTING.md says how to run it."""

import getpass
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from tests.cluster.hosts import HOME, SHARED, Host, make_network, wait_for

pytestmark = pytest.mark.skipif(
    not os.environ.get("RLLIB_PARSE_TEST_RAY_UP"), reason="opt in with RLLIB_PARSE_TEST_RAY_UP=1"
)
ROOT, DASHBOARD = Path(__file__).parents[2], "--address http://127.0.0.1:8265"


@pytest.fixture
def hosts(tmp_path):
    assert len(psutil.pids()) < 10, "run this test alone, in tools/isolated"
    make_network(tmp_path)
    started = [Host(tmp_path, number) for number in range(3)]
    yield started
    for host in started:
        host.switch_off()


class Laptop:
    def __init__(self, folder, head, *workers):
        self.home, self.lab = folder / "laptop", folder / "lab.yaml"
        self.home.mkdir()
        config = yaml.safe_load((ROOT / "cluster/lab.yaml").read_text())
        config["cluster_name"] += f"-{os.urandom(4).hex()}"
        config["provider"] |= {"head_ip": head.address, "worker_ips": [worker.address for worker in workers]}
        config["auth"] = {"ssh_user": getpass.getuser(), "ssh_private_key": str(folder / "user_key")}
        self.lab.write_text(yaml.safe_dump(config))

    def begin(self, command):
        return subprocess.Popen(
            [Path(sys.executable).with_name("ray"), *command.format(lab=self.lab).split()],
            cwd=ROOT,
            env=os.environ | {"HOME": str(self.home), "RAY_USAGE_STATS_ENABLED": "0"},
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def ray(self, command):
        return finished(self.begin(command))


def finished(process):
    output = process.communicate(timeout=900)[0]
    assert process.returncode == 0, output
    return output


def has_tunnel():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", 8265)) == 0


def test_up_a_sweep_a_job_that_loses_a_worker_and_down(hosts, tmp_path):
    (head, kept, lost), laptop = hosts, Laptop(tmp_path, *hosts)
    laptop.ray("up --yes --no-config-cache {lab}")
    tunnel = laptop.begin("dashboard {lab}")
    wait_for(has_tunnel, 60)
    wait_for(lambda: laptop.ray(f"list nodes {DASHBOARD} --format json").count('"ALIVE"') == 3, 240)
    for host in hosts:
        assert (host.home / ".ray/auth_token").read_text() == (laptop.home / ".ray/auth_token").read_text()
        assert (host.home / "rllib-parse-env/bin/rllib-parse").exists()

    sweep = f"rllib-parse sweep {HOME}/rllib-parse/tune_configs/smoke.yaml --out {HOME}/runs/sweep"
    assert "succeeded" in laptop.ray(f"job submit {DASHBOARD} -- {sweep} --address auto --storage {SHARED}")
    stored = tmp_path / "shared/sweep"
    assert len(json.loads((stored / "results/results.json").read_text())["trials"]) == 4
    places = {
        json.loads(path.read_text().splitlines()[0])["node_ip"] for path in stored.glob("*/result.json")
    }
    assert len(places) > 1

    # Each host offers all of this machine's cores, so this many workers need all three.
    train = f"rllib-parse train demo --steps 150000 --workers {2 * os.cpu_count() + 1}"
    job = laptop.begin(f"job submit {DASHBOARD} -- {train} --address auto --out {HOME}/runs/job")
    wait_for(lambda: (head.home / "runs/job/metrics.csv").exists() or job.poll() is not None, 400)
    assert all(host.runs("ray::Worker") for host in hosts), finished(job)
    lost.switch_off()
    assert not (head.home / "runs/job/results.json").exists()
    assert "succeeded" in finished(job)
    laptop.ray(f"rsync-down {{lab}} runs/job/ {tmp_path}/fetched")
    results = json.loads((tmp_path / "fetched/results.json").read_text())
    assert results["regret"] < results["baselines"]["random"]["regret"] / 4

    tunnel.terminate()
    laptop.ray("down --yes {lab}")
    assert not head.runs("raylet") and not head.runs("gcs_server")
    wait_for(lambda: not kept.runs("raylet"), 180)  # Ray stops only the head, and a worker then gives up.

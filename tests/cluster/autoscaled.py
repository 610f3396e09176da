"""A cluster under Ray's real autoscaler, whose nodes are local processes, and the jobs that are tried on it.

`python -m tests.cluster.autoscaled JOB FOLDER` runs one job. It must be run in tools/isolated, which ends the
cluster's processes too.
"""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import yaml

from rllib_parse.utils.files import cache_folder
from tests.cluster.hosts import wait_for
from tests.paths import ROOT

BIN = Path(sys.executable).parent
HEAD_ID = "f" * 51 + "00000"  # The local provider's.
PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
OWN_MODEL = "--encoder chart_model:ChartModel --algo ppo --lr 0.01"


class Cluster:
    """A head with no CPUs. The commands can import examples/, and the nodes cannot."""

    def __init__(self, folder, version=2, provider=PROVIDER):
        assert len(psutil.pids()) < 10, "run this in tools/isolated"
        self.folder = folder
        worker = {"resources": {"CPU": 2, "object_store_memory": 10**8}, "node_config": {}, "max_workers": 2}
        head = {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}
        flags = ("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check")
        config = yaml.safe_load((ROOT / "cluster/aws.yaml").read_text()) | {
            "provider": {"type": "external", "module": provider, "head_node_id": HEAD_ID}
            | dict.fromkeys(flags, True),
            "available_node_types": {"ray.head.default": head, "worker": worker | {"min_workers": 0}},
            "head_node_type": "ray.head.default",
            "max_workers": 2,
            "idle_timeout_minutes": 0.2,
            "file_mounts": {},
            "worker_setup_commands": [],
            "cluster_synced_files": [],
        }
        (folder / "cluster.yaml").write_text(yaml.safe_dump(config))
        (folder / "ray_bootstrap_config.yaml").write_text("{}")  # Ray then asks no cloud where it is.
        self.variables = os.environ | {
            "HOME": str(folder),
            "RLLIB_PARSE_CACHE": str(cache_folder()),
            "PYTHONPATH": str(ROOT / "tests/cluster"),
        }
        head_variables = {
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": str(version - 1),
            "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
            "RAY_health_check_period_ms": "1000",
        }
        token = [BIN / "ray", "get-auth-token", "--generate"]
        subprocess.run(token, env=self.variables, check=True, stdout=subprocess.DEVNULL)
        start = "start --head --num-cpus=0 --object-store-memory=100000000 --include-dashboard=false"
        subprocess.run(
            [BIN / "ray", *start.split(), "--disable-usage-stats", "--autoscaling-config=cluster.yaml"],
            env=self.variables | head_variables,
            cwd=folder,
            check=True,
        )

    def begin(self, arguments):
        print("rllib-parse", arguments, flush=True)
        return subprocess.Popen(
            [BIN / "rllib-parse", *shlex.split(arguments)],
            env=self.variables | {"PYTHONPATH": str(ROOT / "examples")},
            cwd=self.folder,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def run(self, arguments, status=0):
        return output_of(self.begin(arguments), status)

    def nodes(self):
        """Returns the raylet of each node but the head."""
        return [
            process
            for process in psutil.process_iter(["name", "cmdline"])
            if process.info["name"] == "raylet"
            and process.info["cmdline"]
            and f"--node_id={HEAD_ID}" not in process.info["cmdline"]
        ]

    def lose_nodes_once(self, job, pattern):
        """Kills every node but the head, once the job has written a file that matches."""
        # A small job ends a few seconds after that. So look often, and hold the job while its nodes die.
        wait_for(lambda: job.poll() is not None or list(self.folder.glob(pattern)), 300, interval=0.05)
        assert job.poll() is None, output_of(job)
        job.send_signal(signal.SIGSTOP)
        raylets = self.nodes()
        for raylet in raylets:
            for process in [*raylet.children(recursive=True), raylet]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        job.send_signal(signal.SIGCONT)
        assert raylets, output_of(job)

    def assert_shrinks(self):
        wait_for(lambda: not self.nodes(), 90)

    def results(self, path):
        return json.loads((self.folder / path).read_text())


def output_of(process, status=0):
    output = process.communicate(timeout=500)[0]
    print(output, flush=True)
    assert process.returncode == status and "Traceback" not in output
    return output


def train(folder):
    cluster = Cluster(folder)
    job = cluster.begin("train demo --workers 2 --address auto --out run")
    cluster.lose_nodes_once(job, "run/checkpoints/step-*")
    output = output_of(job)
    assert "Waiting up to 20 minutes for the autoscaler to add 1 CPU for a worker" in output
    assert "a worker was lost" in output
    results = cluster.results("run/results.json")
    assert results["regret"] < results["baselines"]["random"]["regret"] / 2
    cluster.assert_shrinks()


def manual(folder):
    """Runs the commands of docs/own-model.md, on smaller budgets and with a folder for the bucket."""
    cluster = Cluster(folder)
    plan = yaml.safe_load((ROOT / "tune_configs/own-model.yaml").read_text())
    plan |= {"steps": 8192, "sweep": plan["sweep"] | {"trials": 3, "concurrent": 2}}
    (folder / "tune_configs").mkdir()
    (folder / "tune_configs/own-model.yaml").write_text(yaml.safe_dump(plan))
    text = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/own-model.md").read_text(), re.S))
    text = text.replace("\\\n", "").replace("s3://BUCKET", str(folder)).replace("20000", "6144")
    training, parsing, sweep, *scoring = re.findall(r"(?m)^rllib-parse (.*)", text)

    cluster.run(training)
    assert "(S" in cluster.run(parsing) and not cluster.nodes()
    job = cluster.begin(sweep)
    cluster.lose_nodes_once(job, "sweeps/own-sweep/trial000/checkpoint_*")
    assert "for the autoscaler to add 1 CPU for one trial" in output_of(job)
    trials = cluster.results("runs/own-sweep/results.json")["trials"]
    assert len(trials) == 3 and {trial["status"] for trial in trials} <= {"complete", "stopped"}
    table, scores, comparison = map(cluster.run, scoring)
    assert table.count("step-") >= 3 and "regret" in scores.lower() and "planner" in comparison
    cluster.assert_shrinks()


def benchmark(folder):
    cluster = Cluster(folder)
    job = cluster.begin(f"benchmark {OWN_MODEL} --steps 30000 --runs 2 --address auto --out runs")
    cluster.lose_nodes_once(job, "runs/**/checkpoints/step-*")
    output_of(job)
    assert len(list(folder.glob("runs/*/**/results.json"))) == 2
    cluster.assert_shrinks()


def reproduce(folder):
    cluster = Cluster(folder)
    job = cluster.begin(
        "reproduce --agents ac-rnn --heights 4 --seeds 0 --steps 20000 --address auto --out runs"
    )
    cluster.lose_nodes_once(job, "runs/**/checkpoints/step-*")
    output_of(job)
    assert list(folder.glob("runs/*/**/results.json"))
    cluster.assert_shrinks()


def refusals(folder):
    cluster = Cluster(folder, provider="sold_out.SoldOutProvider")
    sweep = f"sweep {ROOT}/tune_configs/smoke.yaml --address auto --out sweep"
    assert "give --storage" in cluster.run(sweep, status=1)
    too_large = "train demo --workers 1 --threads 3 --address auto --out large"
    assert "cannot grow to have 3 CPUs" in cluster.run(too_large, status=1)
    output = cluster.run("train demo --workers 1 --wait-minutes 0.15 --address auto --out run", status=1)
    waiting, error = output.splitlines()[-2:]
    assert "Still waiting for 1 CPU for a worker. The autoscaler reports:" in waiting
    assert "came in 0.15 minutes" in error and error.count("worker: LaunchFailed") == 1


def older_autoscaler(folder):
    cluster = Cluster(folder, version=1)
    output = cluster.run("train demo --steps 2048 --workers 1 --address auto --out run")
    assert "for the autoscaler to add" in output and cluster.results("run/results.json")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))

"""Real training processes: what they leave behind, and what they listen on."""

import contextlib
import ipaddress
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from rllib_parse.runs.logs import read_rows
from rllib_parse.utils.files import cache_folder


@pytest.fixture
def start(tmp_path):
    """Starts `train` as an ordinary user would, with an empty home and none of Ray's variables."""
    started = []
    (tmp_path / "home").mkdir()
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "GLOO_"))}
    plain |= {"HOME": str(tmp_path / "home"), "RLLIB_PARSE_CACHE": str(cache_folder())}
    # As long as a cluster's scheduler makes it, which is too long for the paths of Ray's sockets.
    (scratch := tmp_path / ("job" * 20)).mkdir()
    plain["TMPDIR"] = str(scratch)

    def run(*flags):
        command = [sys.executable, "-m", "rllib_parse", "train", "--out", "run", *map(str, flags)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=plain, start_new_session=True, **pipes))
        return started[-1]

    yield run
    for process in started:
        process.kill()


def wait_for_steps(process, run, steps):
    deadline = time.monotonic() + 240
    while not any(int(path.name[5:]) >= steps for path in run.glob("checkpoints/step-*")):
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.05)
    return psutil.Process(process.pid).children(recursive=True)


def survivors(processes):
    alive = psutil.wait_procs(processes, timeout=0)[1]
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize(
    "overlap",
    [(), pytest.param(("--overlap", "--env-runners", 1), marks=pytest.mark.thorough)],
    ids=["in turn", "overlapped"],
)
def test_a_killed_run_resumes_with_its_counters_and_schedule(start, tmp_path, overlap):
    run = tmp_path / "run"
    process = start(
        "--hidden-size", 8, "--steps", 24576, "--exploration-fraction", 1, "--checkpoint-seconds", 0, *overlap
    )
    children = wait_for_steps(process, run, 6000)
    process.kill()
    for child in survivors(children):  # Ray's agents can outlive a killed driver.
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    saved = json.loads((max(run.glob("checkpoints/step-*")) / "counters.json").read_text())
    before = [row for row in read_rows(run / "metrics.csv") if int(row["steps"]) <= saved["steps"]]
    assert saved["steps"] < 24576

    out, err = start("--resume", "--json").communicate(timeout=240)
    assert json.loads(out)["training"]["steps"] == 24576
    plan, device, *progress = [
        line for line in err.splitlines() if "arguments in the object store" not in line
    ]
    assert plan.startswith("Resuming dqn")
    assert device.startswith("Learning on c") and all("steps; regret" in line for line in progress), err
    rows = read_rows(run / "metrics.csv")
    assert all(old.items() <= new.items() for old, new in zip(before, rows, strict=False))
    assert ("lag" in rows[-1]) == bool(overlap)
    assert [int(row["steps"]) for row in rows] == list(range(0, 24577, 2048))
    assert [float(row["epsilon"]) for row in rows[1:]] == pytest.approx(
        [1 - 0.99 * (int(row["steps"]) - 512) / 24576 for row in rows[1:]]
    )
    assert len(read_rows(run / "episodes.csv")) == int(rows[-1]["episodes"]) > saved["episodes"]


WITHOUT_RAY = """
import sys, psutil, ray, rllib_parse

def call_ray(_):
    assert not ray.is_initialized()
    assert ray.get(ray.put(1)) == 1
    [raylet] = [child for child in psutil.Process().children() if child.name() == "raylet"]
    assert "rllib-parse-" in raylet.environ()["HOME"]

def has_no_ray(_):
    assert not ray.is_initialized()

rllib_parse.train(algo="a2c", steps=128, out=f"{sys.argv[1]}/first", watcher=has_no_ray)
rllib_parse.train(algo="a2c", steps=128, out=f"{sys.argv[1]}/second", watcher=call_ray)
has_no_ray(None)
"""


def test_a_run_in_one_process_starts_a_confined_ray_only_if_something_calls_it(fresh_python, tmp_path):
    fresh_python(WITHOUT_RAY, tmp_path)


def test_a_run_whose_driver_is_killed_resumes_with_another_number_of_workers(start, tmp_path):
    run = tmp_path / "run"
    process = start("--hidden-size", 8, "--steps", 40960, "--checkpoint-seconds", 0, "--workers", 2)
    children = wait_for_steps(process, run, 6000)
    workers = [child for child in children if "ray::Worker" in " ".join(child.cmdline())]
    process.kill()
    process.wait()
    psutil.wait_procs(workers, timeout=60)
    left = survivors(children)
    for child in left:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    assert len(workers) == 2 and not set(workers) & set(left)

    out, _ = start("--resume", "--json", "--workers", 1).communicate(timeout=240)
    results, rows = json.loads(out), read_rows(run / "metrics.csv")
    assert results["regret"] < results["baselines"]["random"]["regret"] / 2
    assert (rows[1]["workers"], rows[-1]["workers"]) == ("2", "1") and int(rows[-1]["steps"]) >= 40960
    assert len(read_rows(run / "episodes.csv")) == int(rows[-1]["episodes"])


@pytest.mark.parametrize(
    "layout", [("--workers", 2), pytest.param(("--env-runners", 1), marks=pytest.mark.thorough)], ids=str
)
def test_a_run_keeps_to_loopback_and_ctrl_c_saves_and_leaves_nothing(start, tmp_path, layout):
    process = start("--hidden-size", 8, "--minutes", 10, *layout, "--cpus", 2, "--checkpoint-seconds", 999)
    children = wait_for_steps(process, tmp_path / "run", 1)
    sockets = [
        connection
        for each in [psutil.Process(process.pid), *children]
        for connection in each.net_connections()
    ]
    hosts = {ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:")) for connection in sockets}
    assert hosts and all(host.is_loopback for host in hosts)
    # Ray's probe of the clouds' metadata addresses is skipped where this file exists.
    [head] = [child for child in children if "dashboard.py" in " ".join(child.cmdline())]
    assert os.path.exists(f"{head.environ()['HOME']}/ray_bootstrap_config.yaml")

    time.sleep(1)
    os.killpg(process.pid, signal.SIGINT)
    _, err = process.communicate(timeout=120)
    assert process.returncode == 130 and "--resume" in err and "Traceback" not in err
    last = max((tmp_path / "run").glob("checkpoints/step-*"))
    assert 2048 < int(last.name[5:]) == int(read_rows(tmp_path / "run" / "metrics.csv")[-1]["steps"])
    assert not survivors(children)
    assert not [path for path in (tmp_path / "home").iterdir() if "ray" in path.name]

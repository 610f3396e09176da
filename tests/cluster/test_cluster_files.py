import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from rllib_parse.files import cache_folder

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["aws", "gcp", "lab"])
def test_each_file_is_valid_keeps_authentication_and_opens_no_dashboard(name):
    config = prepare_config(yaml.safe_load((ROOT / "cluster" / f"{name}.yaml").read_text()))
    validate_config(config)
    start = " ".join(config["head_start_ray_commands"])
    assert config["auth_mode"] == "token" and "--dashboard-host=127.0.0.1" in start and "0.0.0.0" not in start
    assert "cluster/setup.sh" in " ".join(config["head_setup_commands"])


@pytest.mark.skipif(
    not os.environ.get("RLLIB_PARSE_TEST_RAY_UP"), reason="opt in with RLLIB_PARSE_TEST_RAY_UP=1"
)
def test_the_lab_file_goes_up_runs_a_job_and_comes_down(tmp_path):
    """Needs sshd, rsync and the `cluster` extra. Run it alone: `ray stop` kills Ray processes by name."""
    assert [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"], (
        "use tools/isolated"
    )
    assert len(psutil.pids()) < 10, "run this test alone, in tools/isolated"
    node, laptop = tmp_path / "node", tmp_path / "laptop"
    laptop.mkdir()
    (laptop / "ray_bootstrap_config.yaml").write_text("{}")
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)

    # With no network, the node's environment borrows this one's dependencies. The project itself it installs.
    environment = node / "rllib-parse-env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    next(environment.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    (environment / "bin/ray").write_text(
        f"#!{environment}/bin/python\nfrom ray.scripts.scripts import main\nmain()\n"
    )
    (environment / "bin/ray").chmod(0o755)
    shared = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    remote = shared | {
        "HOME": node,
        "PIP_NO_INDEX": 1,
        "PIP_NO_BUILD_ISOLATION": 0,
        "RLLIB_PARSE_CACHE": cache_folder(),
    }
    # Forcing the command lets a session start in the node's home, and not in the real user's.
    (tmp_path / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1
        HostKey {tmp_path}/host_key
        AuthorizedKeysFile {tmp_path}/user_key.pub
        PidFile none
        StrictModes no
        PasswordAuthentication no
        SetEnv {" ".join(f"{name}={value}" for name, value in remote.items())}
        ForceCommand cd {node} && eval "$SSH_ORIGINAL_COMMAND"
    """)
    config = yaml.safe_load((ROOT / "cluster/lab.yaml").read_text())
    config["cluster_name"] += f"-{os.urandom(4).hex()}"
    config["provider"] |= {"head_ip": "127.0.0.1", "worker_ips": []}
    config["auth"] = {"ssh_user": getpass.getuser(), "ssh_private_key": str(tmp_path / "user_key")}
    (lab := tmp_path / "lab.yaml").write_text(yaml.safe_dump(config))

    def ray(*arguments):
        command = [Path(sys.executable).with_name("ray"), *arguments]
        done = subprocess.run(
            command,
            cwd=ROOT,
            env=os.environ | shared | {"HOME": str(laptop)},
            text=True,
            timeout=400,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    def head_is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", 6379)) == 0

    Path("/run/sshd").mkdir(exist_ok=True)
    sshd = subprocess.Popen(
        [shutil.which("sshd", path="/usr/sbin:/usr/bin"), "-D", "-e", "-f", tmp_path / "sshd_config"]
    )
    try:
        ray("up", "--yes", "--no-config-cache", lab)
        assert (
            head_is_up()
            and (node / ".ray/auth_token").read_text() == (laptop / ".ray/auth_token").read_text()
        )
        assert str(node) in ray("exec", lab, "python -c 'import rllib_parse; print(rllib_parse.__file__)'")
        train = f"rllib-parse train demo --steps 6000 --env-runners 1 --address auto --out {node}/runs/job"
        assert "succeeded" in ray("job", "submit", "--address", "http://127.0.0.1:8265", "--", *train.split())
        ray("rsync-down", lab, "runs/job/", tmp_path / "fetched")
        results = json.loads((tmp_path / "fetched/results.json").read_text())
        assert results["regret"] < results["baselines"]["random"]["regret"] / 2
        ray("down", "--yes", lab)
        assert not head_is_up()
    finally:
        sshd.terminate()

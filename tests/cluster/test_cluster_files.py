import os
import subprocess
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

FOLDER = Path(__file__).parents[2] / "cluster"


def prepared(name):
    """With all that it inherits from Ray's defaults."""
    return prepare_config(yaml.safe_load((FOLDER / f"{name}.yaml").read_text()))


@pytest.mark.parametrize("name", ["aws", "gcp", "lab"])
def test_each_file_is_valid_keeps_authentication_and_opens_no_dashboard(name):
    config = prepared(name)
    validate_config(config)
    start = " ".join(config["head_start_ray_commands"])
    assert config["auth_mode"] == "token" and "--dashboard-host=127.0.0.1" in start and "0.0.0.0" not in start
    assert config["head_setup_commands"] == config["worker_setup_commands"]
    assert "cluster/setup.sh" in config["head_setup_commands"][-1]


def test_the_head_on_aws_may_give_workers_their_role():
    made = yaml.safe_load((FOLDER / "aws-roles.yaml").read_text())["Resources"]
    profiles = [
        resource["Properties"] for resource in made.values() if resource["Type"].endswith("InstanceProfile")
    ]
    role_of = {profile["InstanceProfileName"]: profile["Roles"][0]["Ref"] for profile in profiles}
    head, worker = (
        role_of[prepared("aws")["available_node_types"][kind]["node_config"]["IamInstanceProfile"]["Name"]]
        for kind in ("head", "gpu")
    )
    allowed = [policy["PolicyDocument"]["Statement"][0] for policy in made[head]["Properties"]["Policies"]]
    assert {
        "Effect": "Allow",
        "Action": "iam:PassRole",
        "Resource": {"Fn::GetAtt": [worker, "Arn"]},
    } in allowed


@pytest.mark.parametrize("has_gpu", [False, True])
def test_setting_up_pins_torch_and_stops_at_a_gpu_that_it_cannot_use(tmp_path, has_gpu):
    programs = tmp_path / "rllib-parse-env/bin"
    programs.mkdir(parents=True)
    stand_ins = {"python": 'echo "$@" >>~/calls; [ "$1" = -m ]', "nvidia-smi": f"exit {int(not has_gpu)}"}
    for name, script in stand_ins.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    settings = {"HOME": str(tmp_path), "PATH": f"{programs}:{os.environ['PATH']}"}
    for _ in range(2):
        done = subprocess.run(["bash", FOLDER / "setup.sh"], env=settings, capture_output=True, text=True)
        assert (done.returncode, "driver 580" in done.stderr) == (has_gpu, has_gpu)
    assert f"--constraint {FOLDER.parent}/constraints.txt" in (tmp_path / "calls").read_text()
    assert (tmp_path / ".bashrc").read_text().count("RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor") == 1

"""Each command makes a cluster grow from a head with no CPUs, outlives its nodes, and lets it shrink."""

import os
import subprocess
import sys
import tempfile

import pytest

from tests.paths import ROOT

ISOLATED = ROOT / "tools/isolated"
THOROUGH_JOBS = ("benchmark", "reproduce", "older_autoscaler")


@pytest.mark.slow
@pytest.mark.parametrize(
    "job",
    [
        "train",
        "manual",
        "refusals",
        *(pytest.param(job, marks=pytest.mark.thorough) for job in THOROUGH_JOBS),
    ],
)
def test_a_job_under_the_real_autoscaler(job, tmp_path):
    if subprocess.check_output([ISOLATED, "sh", "-c", "echo $PPID"]).strip() != b"1":
        pytest.skip("this system allows no namespaces, in which the cluster could be confined")
    with tempfile.TemporaryDirectory(dir="/tmp") as short_folder:  # A socket's path is limited.
        command = [ISOLATED, sys.executable, "-m", "tests.cluster.autoscaled", job, tmp_path]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"RAY_TMPDIR": short_folder}, check=True)

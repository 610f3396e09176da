"""Every signal at every moment, and then a full disk, to one command after another. It resumes each time.

It takes a quarter of an hour, and mounts a small disk. To run it: RLLIB_PARSE_TEST_FAULTS=1 make test
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

pytestmark = pytest.mark.skipif(not os.environ.get("RLLIB_PARSE_TEST_FAULTS"), reason="it is opt-in")

PLAN = "algo: a2c\nhidden_size: 8\nsteps: 12288\nlr: {grid: [0.001, 0.002, 0.004]}\n"
PLAN += "sweep: {stages: 12, final_seeds: 1}"
SAVING = "--hidden-size 8 --checkpoint-seconds 0"
COMMANDS = {
    "train": f"train {SAVING} --steps 49152 --validations 1",
    "sweep": "sweep plan.yaml --cpus 1",
    "reproduce": f"reproduce {SAVING} --agents dqn-rnn --heights 4 --seeds 0 --steps 81920 --cpus 1",
}


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def named(folder, *patterns):
    with contextlib.suppress(OSError):
        return {path.name + path.parent.name for pattern in patterns for path in folder.rglob(pattern)}
    return set()


def wait_until(process, is_time):
    while not is_time():
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)


def wait_for(moment, process, out):
    if moment == "start-up":
        wait_until(
            process,
            lambda: any("libtorch" in mapping.path for mapping in psutil.Process(process.pid).memory_maps()),
        )
        return
    saved = named(out, "step-*", "checkpoint_0*")
    wait_until(process, lambda: named(out, "step-*", "checkpoint_0*") - saved)
    if moment == "saving":  # A sweep's trial makes its checkpoint's folder, and then fills it.
        patterns = ".partial-*-step-*", "checkpoint_0*"
        before = named(out, *patterns)
        wait_until(process, lambda: named(out, *patterns) - before)
    else:
        time.sleep(0.1)


def outcome(folder):
    """Of every run in the folder: its weights, and its test regret."""
    return {
        str(run.parent.relative_to(folder)): (
            (run.parent / "policy/weights.safetensors").read_bytes(),
            json.loads((run.parent / "results.json").read_text())["regret"],
        )
        for run in folder.rglob("run.json")
    }


def last_words(process):
    lines = process.communicate(timeout=600)[1].splitlines()
    return [
        line for line in lines if "regret" not in line and not line.startswith(("Learning on", "warning: "))
    ]


@pytest.mark.parametrize("command", COMMANDS)
def test_it_says_so_in_one_line_and_resumes_to_the_same_result(command, tmp_path, disk):
    (tmp_path / "plan.yaml").write_text(PLAN)
    out = disk / "out"

    def start(*more):
        words = [sys.executable, "-m", "rllib_parse", *COMMANDS[command].split(), "--out", *more]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(words, cwd=tmp_path, start_new_session=True, **pipes)

    for moment in ("start-up", "mid-run", "saving"):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            wait_for(moment, process := start(out, "--resume"), out)
            children = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, number)  # As a terminal and a scheduler do.
            if number == signal.SIGKILL:
                for child in children:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()
                process.communicate()
                continue
            lines = last_words(process)
            assert process.returncode == 130 and len(lines) == 1 and "--resume" in lines[0], (
                moment,
                number,
                lines,
            )

    wait_for("mid-run", process := start(out, "--resume"), out)
    with open(disk / "ballast", "wb", buffering=0) as ballast:
        while process.poll() is None:
            with contextlib.suppress(OSError):
                ballast.write(bytes(1 << 26))
            time.sleep(0.05)
    lines = [line for line in last_words(process) if not line.endswith(": failed")]  # A trial's progress.
    assert process.returncode == 1 and "No space left" in lines[-1] and len(lines) == 1, lines
    (disk / "ballast").unlink()

    for process in (start(out, "--resume"), start(tmp_path / "whole")):
        assert not last_words(process) and process.returncode == 0
    assert outcome(out) == outcome(tmp_path / "whole") != {}
    if command == "sweep":
        rankings = [
            json.loads((folder / "results.json").read_text())["trials"]
            for folder in (out, tmp_path / "whole")
        ]
        ours, whole = ([(row["lr"], row["validation_regret"]) for row in rows] for rows in rankings)
        assert ours == whole

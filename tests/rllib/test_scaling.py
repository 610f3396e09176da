import os
import signal
import socket

import numpy as np
import psutil
import pytest

import rllib_parse
from rllib_parse import InputError, InputWarning
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.resolving import train_options

pytestmark = pytest.mark.usefixtures("ray_session")


def built(task, **options):
    return algorithm_config(
        train_options(hidden_size=16, lr=0.01, validations=1, **options), task
    ).build_algo()


def finish(algorithm):
    while (result := algorithm.train())["progress"] < 1:
        pass
    return result


@pytest.mark.parametrize(
    ("algo", "overlap"), [pytest.param("dqn", False, marks=pytest.mark.thorough), ("ppo", True)]
)
def test_two_learners_keep_identical_weights_and_learn(task, algo, overlap, tmp_path):
    algorithm = built(task, algo=algo, learners=2, steps=12000, overlap=overlap, env_runners=int(overlap))
    assert finish(algorithm)["validation_regret"] < 1.5  # The random policy's is over 4.
    weights, other = (
        answer.get() for answer in algorithm.learner_group.foreach_learner(lambda it: it.numpy_weights())
    )
    np.testing.assert_equal(weights, other)
    pids = [answer.get() for answer in algorithm.learner_group.foreach_learner(lambda _: os.getpid())]
    hosts = {connection.laddr.ip for pid in pids for connection in psutil.Process(pid).net_connections()}
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
    algorithm.save_to_path(tmp_path)
    algorithm.stop()

    # The checkpoint does not need the resources that made it.
    alone = built(task, algo=algo, steps=12000)
    alone.restore_from_path(tmp_path)
    np.testing.assert_equal(alone.learner_group._learner.numpy_weights(), weights)


@pytest.mark.parametrize("overlap", [pytest.param(False, marks=pytest.mark.thorough), True])
def test_runners_have_their_own_streams_and_training_outlives_one(task, overlap):
    algorithm = built(
        task, algo="a2c", encoder="my_lab:SumEncoder", env_runners=2, steps=14000, overlap=overlap
    )
    runners = algorithm.env_runner_group
    played = runners.foreach_env_runner(
        lambda it: [fragment.trajectory.example for fragment in it.sample().fragments], local_env_runner=False
    )
    assert len(played) == 2 and played[0] != played[1]
    algorithm.train()
    victim, _ = runners.foreach_env_runner(lambda _: os.getpid(), local_env_runner=False)
    os.kill(victim, signal.SIGKILL)
    assert finish(algorithm)["validation_regret"] < 1.5
    for _ in range(200):
        if algorithm.train()["fault_tolerance"]["num_healthy_workers"] == 2:
            break
    pids = runners.foreach_env_runner(lambda _: os.getpid(), local_env_runner=False)
    assert len(pids) == 2 and victim not in pids
    algorithm.stop()


@pytest.mark.thorough
def test_a_run_that_loses_its_learner_goes_on_from_its_checkpoint(tmp_path):
    steps = []

    def kill_learner_once(result):
        steps.append(result["steps"])
        if len(steps) == 2:
            [learner] = [
                process
                for process in psutil.Process().children(recursive=True)
                if "ray::_WrappedExecutable" in " ".join(process.as_dict(["cmdline"])["cmdline"] or ())
            ]
            learner.kill()

    options = {"algo": "a2c", "hidden_size": 8, "steps": 8192, "learners": 1, "checkpoint_seconds": 0}
    with pytest.warns(InputWarning, match="a learner was lost"):
        rllib_parse.train(out=tmp_path, watcher=kill_learner_once, **options)
    assert steps == [2048, 4096, 6144, 8192]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env_runners": 5, "learners": 2}, "7 CPUs are needed for 5 runners and 2 learners, but Ray has 6"),
        ({"workers": 7}, "7 CPUs are needed for 7 workers, but Ray has 6"),
        ({"learners": 999, "gpus_per_learner": 1}, "999 GPUs are needed"),
    ],
)
def test_asking_for_too_much_fails_at_once(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        rllib_parse.train(out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_dead_address_fails_at_once(monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        with (
            pytest.raises(InputError, match=f"cannot join the Ray cluster at {address}"),
            rllib_parse.local_ray(address=address),
        ):
            pass


TWO_NODES = """
import sys, rllib_parse
from ray.cluster_utils import Cluster
from rllib_parse.rllib.cluster import confined

def watch(result):
    healthy.append(result["fault_tolerance"]["num_healthy_workers"])
    if len(healthy) == 2:
        cluster.remove_node(worker, allow_graceful=False)

with confined():
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
    try:
        worker, healthy = cluster.add_node(num_cpus=1), []
        results = rllib_parse.train(
            algo="ppo", hidden_size=16, lr=0.01, steps=12000, env_runners=2, address=cluster.address,
            out=sys.argv[1], watcher=watch,
        )
    finally:
        cluster.shutdown()
print(healthy[0], healthy[-1], results["regret"])
"""


@pytest.mark.thorough
def test_training_learns_on_two_nodes_and_outlives_one(tmp_path, fresh_python):
    before, after, regret = map(float, fresh_python(TWO_NODES, tmp_path).splitlines()[-1].split())
    assert (before, after) == (2, 1) and regret < 1.5

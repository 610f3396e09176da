import hashlib
import os
import signal
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import ray
import torch
from ray import tune

import rllib_parse
from rllib_parse import InputError, InputWarning
from rllib_parse.nn.weights import numpy_weights
from rllib_parse.rllib import workers
from rllib_parse.rllib.learner import ArrayLearner
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.resolving import train_options
from rllib_parse.utils.errors import DivergedError

thorough = pytest.mark.thorough
OWN_MODEL = {"encoder": "chart_model:ChartModel"}


def configured(task=None, **options):
    size = {} if OWN_MODEL.items() <= options.items() else {"hidden_size": 16}
    options = train_options(**size | {"lr": 0.01, "validations": 1, "workers": 2} | options)
    return algorithm_config(options, task or options.family.build_task(options))


@contextmanager
def running(task=None, **options):
    algorithm = configured(task, **options).build_algo()
    try:
        yield algorithm
    finally:
        algorithm.stop()


def finish(algorithm):
    while (result := algorithm.train())["progress"] < 1:
        pass
    return result


def in_workers(algorithm, function):
    return ray.get([worker.__ray_call__.remote(function) for worker in algorithm.worker_pool.members])


def largest_weight(worker):
    return max(abs(parameter).max().item() for parameter in worker.algorithm.current_model().parameters())


def note_every_update(algorithm):
    """Returns a function that gives each worker's hashes of its weights, one after each update."""

    def begin(worker):
        worker.hashes, descend = [], ArrayLearner.descend

        def noted(learner, loss):
            descend(learner, loss)
            weights = b"".join(
                parameter.detach().numpy().tobytes() for parameter in learner.model.parameters()
            )
            worker.hashes.append(hashlib.sha256(weights).hexdigest())

        ArrayLearner.descend = noted

    in_workers(algorithm, begin)
    return lambda: in_workers(algorithm, lambda worker: worker.hashes)


@pytest.mark.parametrize(
    "algo", ["dqn", "a2c", "ppo", *(pytest.param(algo, marks=thorough) for algo in ("hindsight", "dagger"))]
)
def test_workers_hold_equal_weights_after_every_update_and_learn(ray_session, task, algo, tmp_path):
    model = OWN_MODEL if algo == "ppo" else {}
    with running(task, algo=algo, steps=12000, **model) as algorithm:
        hashes = note_every_update(algorithm)
        result = finish(algorithm)
        first, second = hashes()
        assert first == second and len(set(first)) == len(first) > 15
        assert result["validation_regret"] < 1.5  # The random policy's is over 4.
        assert 12000 <= result["steps"] < 12064 and result["learning"]["workers"] == 2
        weights, _ = in_workers(algorithm, lambda worker: numpy_weights(worker.algorithm.current_model()))
        streams = in_workers(algorithm, lambda worker: worker.algorithm.env_runner.snapshot()["stream"])
        assert streams[0] != streams[1]
        algorithm.save_to_path(tmp_path)

        # Weights that are set on the driver reach workers that have trained. One round cannot undo them.
        trained = algorithm.get_weights()["default_policy"]
        algorithm.set_weights({"default_policy": {name: 0 * array for name, array in trained.items()}})
        algorithm.worker_pool.iterate(algorithm.counters, until=algorithm.counters.steps)
        largest = in_workers(algorithm, largest_weight)
        assert max(largest) < 0.1 < max(abs(array).max() for array in weights.values())

    with running(task, algo=algo, steps=14000, workers=0, **model) as alone:
        alone.restore_from_path(tmp_path)
        np.testing.assert_equal(numpy_weights(alone.current_model()), weights)
        assert alone.learner_group._learner.get_optimizer().state and finish(alone)["steps"] >= 14000


@pytest.mark.parametrize(
    "options",
    [
        {"env": "latent", "algo": "restarts", "searches": 2, "settle_fraction": 0.2, "steps": 60_000},
        {"env": "dependency", "algo": "dagger", "steps": 2000},
        {"env": "translation", "algo": "a2c", "steps": 2000},
        {"env": "agenda", "algo": "a2c", "steps": 2000},
        {"track": "grammars", "encoder": "merit", "algo": "dqn", "minutes": 0.05},
    ],
    ids=str,
)
@thorough
def test_workers_serve_every_family(ray_session, options):
    with running(validations=0, **options) as algorithm:
        hashes = note_every_update(algorithm)
        finish(algorithm)
        first, second = hashes()
        assert first == second and len(set(first)) > 3


def test_a_slow_worker_takes_fewer_steps_and_a_killed_one_costs_only_those_since_a_checkpoint(
    ray_session, task, tmp_path
):
    def slow_down(worker):
        env, step = worker.algorithm.env_runner.env, worker.algorithm.env_runner.env.step
        pause = 0.1 * worker.algorithm.worker_group.rank
        env.step = lambda *arguments: time.sleep(pause) or step(*arguments)

    with running(task, algo="ppo", steps=16000) as algorithm:
        algorithm.train()
        algorithm.save_to_path(tmp_path)
        saved = algorithm.counters.steps
        in_workers(algorithm, slow_down)
        reached = algorithm.train()["steps"]
        fast, slow = in_workers(algorithm, lambda worker: worker.algorithm.worker_group.share)
        assert fast > 2 * slow and fast + slow == pytest.approx(2)

        pids = in_workers(algorithm, lambda _: os.getpid())
        os.kill(pids[1], signal.SIGKILL)
        with pytest.warns(InputWarning, match=f"a worker was lost. All start again, from step {saved:,}"):
            assert algorithm.train()["steps"] > reached
        assert finish(algorithm)["validation_regret"] < 1.5
        assert not set(pids) & set(in_workers(algorithm, lambda _: os.getpid()))

        # A fault in one worker is the run's own, though the other is left waiting.
        def diverge(worker):
            for weight in (
                worker.algorithm.current_model().parameters() if worker.algorithm.worker_group.rank else ()
            ):
                weight.data.fill_(torch.nan)

        in_workers(algorithm, diverge)
        with pytest.raises(DivergedError, match=r"^the model's scores are not finite"):
            algorithm.train()


def with_learner(task, learner_class):
    return configured(task, algo="a2c", steps=512, validations=0).learners(learner_class=learner_class)


def test_a_worker_that_is_lost_at_start_up_is_restarted_where_the_scheduler_is_fixed(
    ray_session, task, tmp_path
):
    driver = os.getpid()

    def refuse(*_):
        raise PermissionError("Operation not permitted")

    class DyingOnce(rllib_parse.A2CLearner):
        def build(self):
            if os.getpid() != driver:
                os.sched_setscheduler = refuse  # As some containers do.
                with suppress(FileExistsError):
                    (tmp_path / "died").touch(exist_ok=False)
                    os._exit(1)
            super().build()

    with pytest.warns(InputWarning, match="a worker was lost. All start again, from step 0"):
        algorithm = with_learner(task, DyingOnce).build_algo()
    assert finish(algorithm)["learning"]["workers"] == 2
    algorithm.stop()


def test_a_fault_between_workers_is_reported_in_its_own_words(ray_session, task, monkeypatch):
    class Faulty(rllib_parse.A2CLearner):
        def descend(self, loss):
            def fail(*_, **__):
                raise torch.distributed.DistBackendError("NCCL error: invalid usage")

            torch.distributed.all_reduce = fail
            super().descend(loss)

    monkeypatch.setattr(workers, "MAX_CONSECUTIVE_FAILURES", 1)
    algorithm = with_learner(task, Faulty).build_algo()
    with pytest.raises(InputError, match=r"The last error: .*NCCL error: invalid usage$"):
        algorithm.train()
    algorithm.stop()


@thorough
def test_a_worker_that_is_lost_just_before_a_checkpoint_is_replaced(ray_session, task):
    with running(task, algo="a2c", steps=8000, validations=0) as algorithm:
        finish(algorithm)
        os.kill(in_workers(algorithm, lambda _: os.getpid())[0], signal.SIGKILL)
        with pytest.warns(InputWarning, match="from step 0"):
            assert algorithm.validate()["validation_regret"] < 1.5
        # Workers' rounds are timed, so the two passes need not overshoot the budget equally.
        assert algorithm.counters.steps >= 8000


@thorough
def test_a_sweep_takes_workers(ray_session, tmp_path):
    plan = tmp_path / "plan.yaml"
    plan.write_text(
        "algo: a2c\nhidden_size: 8\nsteps: 2048\nworkers: 2\nlr: {choice: [0.01]}\n"
        "sweep: {stages: 2, final_seeds: 1}"
    )
    results = rllib_parse.sweep(plan, tmp_path / "sweep")
    assert [row["status"] for row in results["trials"]] == ["complete"]
    assert rllib_parse.evaluate(tmp_path / "sweep")["regret"] == results["regret"]


@pytest.mark.parametrize(
    ("options", "envs", "batch", "rate"),
    [
        ({"workers": 2, "steps": 100_000}, 16, 128, 1),  # They divide the round of one process.
        ({"workers": 16, "steps": 100_000}, 8, 64, 2),
        ({"workers": 8, "steps": 2_000_000}, 16, 128, 2),
        ({"workers": 4, "steps": 25_000_000}, 32, 256, 2),  # Each has a whole round.
        ({"workers": 4, "minutes": 5}, 32, 256, 2),
        ({"workers": 8, "steps": 1000, "samples": 16}, 16, 128, 2),
    ],
)
def test_the_batch_follows_the_workers_and_the_budget(task, options, envs, batch, rate):
    worker_config = configured(task, algo="ppo", **options).for_worker()
    assert (worker_config.num_envs_per_env_runner, worker_config.minibatch_size, worker_config.lr) == (
        envs,
        batch,
        0.01 * rate,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env_runners": 1}, "leave out --env-runners and --learners"),
        ({"learners": 1}, "leave out --env-runners and --learners"),
        ({"api_stack": "modelv2"}, "leave out --workers"),
        ({"algo": "tabular"}, "no workers"),
    ],
)
def test_workers_are_refused_where_they_cannot_serve(task, options, message):
    with pytest.raises(InputError, match=message):
        configured(task, **options)


def test_a_users_own_tuner_finds_room_for_every_worker(ray_session, task, tmp_path):
    config = configured(task, algo="ppo", steps=2000)
    assert rllib_parse.PPO.default_resource_request(config.to_dict()).required_resources == {"CPU": 2}
    run = tune.RunConfig(stop={"progress": 1}, storage_path=str(tmp_path), verbose=0)
    [trial] = tune.Tuner(rllib_parse.PPO, param_space=config, run_config=run).fit()
    assert trial.metrics["steps"] >= 2000 and trial.metrics["learning"]["workers"] == 2


TWO_NODES = """
import sys, rllib_parse
from ray.cluster_utils import Cluster
from rllib_parse.rllib import workers
from rllib_parse.rllib.cluster import confined

def watch(result):
    counts.append(result["learning"]["workers"])
    if len(counts) == 2:
        workers.GRACE_SECONDS = 1
        cluster.remove_node(second, allow_graceful=False)
    if counts[-1] == 1 and counts.count(1) == 1:
        cluster.add_node(num_cpus=1)

with confined():
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
    try:
        second, counts = cluster.add_node(num_cpus=1), []
        results = rllib_parse.train(
            algo="ppo", hidden_size=16, lr=0.01, steps=200_000, workers=2, address=cluster.address,
            out=sys.argv[1], watcher=watch,
        )
    finally:
        cluster.shutdown()
print(counts[0], min(counts), counts[-1], results["regret"])
"""


@thorough
def test_a_run_outlives_a_node_and_takes_in_a_new_one(tmp_path, fresh_python):
    *counts, regret = map(float, fresh_python(TWO_NODES, tmp_path).splitlines()[-1].split())
    assert counts == [2, 1, 2] and regret < 1.5

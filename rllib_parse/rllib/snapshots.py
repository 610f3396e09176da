"""The state of runners and learners that RLlib's checkpoints lack: episodes under way, and random streams."""

import hashlib
from typing import Any


def _setting(algorithm: Any) -> tuple[object, ...]:
    """Episodes can go on only in the environment, and in the slots, that they began in."""
    config = algorithm.config
    rules = {name: value for name, value in config.env_config.items() if name != "task"}
    task = hashlib.sha256(config.env_config["task"].json_text.encode()).hexdigest()
    return task, rules, config.num_env_runners, config.num_envs_per_env_runner, config.learns_from_replay


def take_snapshots(algorithm: Any) -> dict[str, Any]:
    runners = algorithm.env_runner_group.foreach_env_runner(
        lambda runner: (runner.worker_index, runner.snapshot())
    )
    learners = algorithm.learner_group.foreach_learner(lambda learner: learner.snapshot())
    return {
        "setting": _setting(algorithm),
        "runners": dict(runners),
        "learners": [answer.get() for answer in learners],
    }


def resume_from(snapshots: dict[str, Any], algorithm: Any) -> None:
    runners, learners = snapshots["runners"], snapshots["learners"]
    if snapshots["setting"] == _setting(algorithm):
        algorithm.env_runner_group.foreach_env_runner(
            lambda runner: runner.resume(runners.get(runner.worker_index))
        )
    if len(learners) == algorithm.learner_count:
        algorithm.learner_group.foreach_learner(
            lambda learner: learner.resume(learners[learner._learner_index])
        )

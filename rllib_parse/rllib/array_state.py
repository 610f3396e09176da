"""The state of an `ArrayAlgorithm`: where its latest weights are, and what its checkpoints hold.

The training loop that changes this state is in array_algorithm.py.
"""

import copy
import hashlib
import json
from collections.abc import Callable, Collection
from operator import methodcaller
from pathlib import Path
from typing import TypedDict, TypeVar

import numpy as np
import torch
from pyarrow import fs
from ray.rllib.core import COMPONENT_METRICS_LOGGER, DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.utils.checkpoints import Checkpointable
from ray.rllib.utils.typing import StateDict
from ray.tune.result import TRAINING_ITERATION

from rllib_parse import migrations
from rllib_parse.core.run_files import POLICY_FOLDER, SETTINGS
from rllib_parse.nn.interface import Model
from rllib_parse.nn.policy import load_policy
from rllib_parse.nn.weights import load_weights, numpy_weights
from rllib_parse.rllib.algorithm import ParsingAlgorithm
from rllib_parse.rllib.collector import CollectorSnapshot
from rllib_parse.rllib.learner import ArrayLearner
from rllib_parse.rllib.module import Weights
from rllib_parse.rllib.overlap import RoundQueue
from rllib_parse.rllib.worker_group import WorkerGroup
from rllib_parse.rllib.workers import WorkerPool
from rllib_parse.utils.files import StrPath, reading
from rllib_parse.utils.types import Settings

T = TypeVar("T")


class AveragedModel:
    """A copy of a model, whose weights are the running mean of those passed to `add`."""

    def __init__(self, model: Model) -> None:
        model.zero_grad()  # The gradients have been applied, so there is no need to copy them.
        self.model = copy.deepcopy(model)
        self.count = 0

    @torch.no_grad()
    def add(self, model: Model) -> None:
        self.count += 1
        for mean, weight in zip(self.model.parameters(), model.parameters(), strict=True):
            mean.lerp_(weight, 1 / self.count)
        if model.has_learned_buffers:  # Such as batch norm's, which are running means already.
            for buffer, latest in zip(self.model.buffers(), model.buffers(), strict=True):
                buffer.copy_(latest)


class Snapshots(TypedDict):
    """What an exact resume needs and RLlib's checkpoint lacks: episodes under way, and generator states."""

    setting: tuple[object, ...]  # See `_sampling_setup`.
    runners: dict[int, CollectorSnapshot | None]  # By the runner's `worker_index`.
    learners: list[StateDict]


class ArrayAlgorithmState(ParsingAlgorithm):
    """The part of `ArrayAlgorithm` that reads, replaces, saves and restores its state.

    The latest weights may be in this process, in remote learners or in workers. So each read first fetches
    them, and each write invalidates the copies that other processes have. `ArrayAlgorithm.setup` sets the
    attributes below.
    """

    rng: np.random.Generator
    learner_count: int
    average: AveragedModel | None
    worker_pool: WorkerPool | None
    worker_group: WorkerGroup
    _queue: RoundQueue
    _weights_are_fetched: bool  # Whether the local runner has the remote learners' latest weights.

    def current_model(self) -> Model:
        """Returns the local runner's model, with the latest weights. A local learner shares this model."""
        self._sync_from_workers()
        if self.config.num_learners and not self._weights_are_fetched:
            weights = self._call_learner(lambda learner: learner.numpy_weights())
            load_weights(self.env_runner.model, weights)
            self._weights_are_fetched = True
        return self.env_runner.model

    def policy_model(self) -> Model:
        """Returns the model that is validated and saved: the averaged one, once averaging has begun."""
        self._sync_from_workers()
        # A run that resumes with a longer budget may be back before the point where averaging begins.
        if self.progress < 1 - self.config.average_fraction:
            self.average = None
        return self.average.model if self.average else self.current_model()

    def model_settings(self) -> Settings:
        return self.config.model_settings

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> RLModule | None:
        """Returns an `RLModule` around the current model, or None for any id but the default one."""
        self.current_model()
        return self.env_runner.module if module_id == DEFAULT_MODULE_ID else None

    def get_weights(self, policies: list[str] | None = None) -> dict[str, Weights]:
        """Returns the latest weights, by module id and then by name. `policies` may list the ids wanted."""
        self._sync_from_workers()
        return super().get_weights(policies)

    def set_weights(self, weights: dict[str, Weights]) -> None:
        """Loads weights in the form that `get_weights` returns, and drops any average of earlier ones."""
        self._sync_from_workers()
        self._invalidate_copies()
        self.learner_group.set_weights(weights)
        self.average = None

    def begin_again(self, weights: Weights) -> None:
        """Loads weights into the model, by name, and resets the optimiser."""
        self._invalidate_copies()
        self.learner_group.foreach_learner(lambda learner: learner.begin_again(weights))
        self.average = None

    def _sync_from_workers(self) -> None:
        if self.worker_pool:
            self.counters = self.worker_pool.sync_driver(self.counters)

    def _invalidate_copies(self) -> None:
        """Discards what other processes hold, or have sampled, from the state that is being replaced."""
        self._queue.discard()
        self._weights_are_fetched = False
        if self.worker_pool:
            self.worker_pool.mark_workers_stale()

    def _call_learner(self, function: Callable[[ArrayLearner], T], index: int = 0) -> T:
        """Returns the result of calling `function` on one learner, whether that is local or remote."""
        replies = self.learner_group.foreach_learner(function, remote_actor_ids=[index])
        return next(iter(replies)).get()

    def get_checkpointable_components(self) -> list[tuple[str, Checkpointable]]:
        """Returns only the learner group. The runners' episodes are saved by `get_state`."""
        components = super().get_checkpointable_components()
        return [(name, component) for name, component in components if component is self.learner_group]

    def save_to_path(
        self, path: StrPath | None = None, *, filesystem: fs.FileSystem | None = None, **kwargs: object
    ) -> str:
        self._sync_from_workers()
        return super().save_to_path(path, filesystem=filesystem, **kwargs)

    def get_state(self, components: str | Collection[str] | None = None, **kwargs: object) -> StateDict:
        """Returns the state that goes into a checkpoint.

        A subclass that adds to it should add plain data, since a run refuses to unpickle anything else.

        Args:
            components: The names of RLlib's components to return. By default, the whole state.
            **kwargs: Passed to RLlib's `get_state`.
        """
        self._sync_from_workers()
        state = super().get_state(components, **kwargs)
        if components:
            return state
        if self.average:
            state["average"] = self.average.count, numpy_weights(self.average.model)
        if self._resumes_exactly:
            state["snapshots"] = self._take_snapshots()
        return state | {"stream": self.rng.bit_generator.state}

    def set_state(self, state: StateDict) -> None:
        """Restores whatever parts of `get_state`'s result are in `state`."""
        migrations.algorithm_state(state)
        self._invalidate_copies()
        super().set_state(state)
        if "stream" in state:
            self.rng.bit_generator.state = state["stream"]
        if "snapshots" in state and self._resumes_exactly:
            self._restore_snapshots(state["snapshots"])
        if "average" in state:
            self.average = AveragedModel(self.current_model())
            self.average.count, weights = state["average"]
            load_weights(self.average.model, weights)

    def training_state(self) -> StateDict:
        """Returns the state that the driver and its workers exchange: all but metrics and random states."""
        per_process = COMPONENT_METRICS_LOGGER, TRAINING_ITERATION, "snapshots", "stream"
        return {name: part for name, part in self.get_state().items() if name not in per_process}

    def _restore_extra_files(self, folder: Path) -> None:
        super()._restore_extra_files(folder)
        with reading(folder / POLICY_FOLDER / SETTINGS) as data:
            has_truncated_keys = migrations.has_truncated_table_keys(json.loads(data))
        if has_truncated_keys:  # In such a checkpoint, only the policy has the look-up table intact.
            table = numpy_weights(load_policy(folder).model)
            self.set_weights({DEFAULT_MODULE_ID: {f"model.{name}": array for name, array in table.items()}})

    @property
    def _resumes_exactly(self) -> bool:
        """False with overlap, where runners are ahead of the checkpoint, and with workers' timed rounds."""
        return not (self.config.overlap or self.worker_pool or self.worker_group.size > 1)

    def _sampling_setup(self) -> tuple[object, ...]:
        """Returns what must be unchanged for saved episodes to go on: the environment and the slots."""
        config = self.config
        env_options = {name: value for name, value in config.env_config.items() if name != "task"}
        task_digest = hashlib.sha256(config.env_config["task"].json_text.encode()).hexdigest()
        return (
            task_digest,
            env_options,
            config.num_env_runners,
            config.num_envs_per_env_runner,
            config.learns_from_replay,
        )

    def _take_snapshots(self) -> Snapshots:
        runners = self.env_runner_group.foreach_env_runner(
            lambda runner: (runner.worker_index, runner.snapshot())
        )
        replies = self.learner_group.foreach_learner(lambda learner: learner.snapshot())
        return {
            "setting": self._sampling_setup(),
            "runners": dict(runners),
            "learners": [reply.get() for reply in replies],
        }

    def _restore_snapshots(self, snapshots: Snapshots) -> None:
        """Restores the runners and the learners, each only if they are set up as when they were saved."""
        runners = snapshots["runners"]
        if snapshots["setting"] == self._sampling_setup():
            self.env_runner_group.foreach_env_runner(
                lambda runner: runner.resume(runners.get(runner.worker_index))
            )
        if len(snapshots["learners"]) == self.learner_count:
            for index, snapshot in enumerate(snapshots["learners"]):
                self._call_learner(methodcaller("resume", snapshot), index)

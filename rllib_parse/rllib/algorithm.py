"""The base class of every algorithm that this package trains, whether on our runner or on RLlib's.

It adds a training budget, periodic validation, and checkpoints that hold a policy. A checkpoint may be at a
URI such as s3://bucket/name, in which case it passes through a local folder.
"""

import json
import math
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import torch
from pyarrow import fs
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_parse.core.metrics import measured, summarise
from rllib_parse.core.registry import reference_to
from rllib_parse.core.run_files import COUNTERS
from rllib_parse.nn.building import model_options_from_config
from rllib_parse.nn.interface import Model
from rllib_parse.nn.policy import POLICY_FOLDER, Policy, episode_options_from_config
from rllib_parse.rllib.cluster import ensure_ray
from rllib_parse.rllib.options import DEFAULT_BUDGET, Budget, Counters
from rllib_parse.rllib.rendezvous import LearnerBackendConfig
from rllib_parse.rllib.validation import BackgroundValidation, validation_results
from rllib_parse.utils import ray_internals
from rllib_parse.utils.files import StrPath, reading, write_text
from rllib_parse.utils.types import Results, Settings


class ParsingAlgorithm(Algorithm):
    """An RLlib `Algorithm` with a budget, validation, and a policy in each checkpoint.

    It reads `budget`, `validations` and `validation_sample` from the configuration, if they are there. It
    adds `steps`, `episodes`, `progress`, `device`, `family`, `train_*` and `validation_*` to each result.

    Attributes:
        counters: How much training has been done.
        budget: How much training is to be done.
        ended_episodes: The metrics of each episode that ended in the latest iteration.
        should_stop: Is called between rounds, and ends the iteration early if it returns true.
        device_name: The device or devices that learning runs on.
    """

    def __init__(self, *args: object, **kwargs: object) -> None:
        ensure_ray()
        self._is_tune_trial = kwargs.get("storage") is not None  # Only Tune gives a trainable its storage.
        super().__init__(*args, **kwargs)

    def setup(self, config: AlgorithmConfig) -> None:
        self.counters = Counters()
        self.budget = Budget(*getattr(self.config, "budget", DEFAULT_BUDGET))
        self.ended_episodes: list[dict[str, float]] = []
        self.should_stop: Callable[[], bool] = lambda: False
        self._latest_validation: Results = {}
        self._background: BackgroundValidation | None = None
        self._clocked_at = time.monotonic()
        with ray_internals.learner_backend(LearnerBackendConfig()):
            super().setup(config)
        self.device_name = self._learning_device()

    def _learning_device(self) -> str:
        if not self.config.enable_rl_module_and_learner:
            return _device_name(self.current_model().device)
        replies = self.learner_group.foreach_learner(lambda learner: _device_name(learner.device))
        return ", ".join(reply.get() for reply in replies)

    def _setup_logdir(self) -> None:
        """Makes a log folder only under Tune. RLlib would leave an empty one in ~/ray_results each run."""
        if self._is_tune_trial:
            super()._setup_logdir()
        else:
            self._logdir = tempfile.gettempdir()

    def cleanup(self) -> None:
        if self._background:
            self._background.stop()
        super().cleanup()

    def has_lost_a_learner(self) -> bool:
        """Returns whether a remote learner has died, or does not reply within ten seconds."""
        if not self.config.num_learners:
            return False
        replies = self.learner_group.foreach_learner(lambda _: True, timeout_seconds=10)
        return sum(reply.ok for reply in replies) < self.config.num_learners

    @property
    def progress(self) -> float:
        """The fraction of the budget that has been used, from 0 to 1."""
        return self.budget.progress(self.counters)

    @property
    def name(self) -> str:
        """The name that `--algo` takes for a built-in algorithm, and otherwise the name of the class."""
        cls = type(self)
        if cls.__module__ == "rllib_parse":
            return cls.__name__.removeprefix("ModelV2").lower()
        return cls.__qualname__

    @property
    def validating_at(self) -> int | None:
        """The step count of the weights that are being validated in the background, or None."""
        return self._background.steps if self._background and self._background.is_busy else None

    def current_model(self) -> Model:
        """Returns the model with the latest weights."""
        raise NotImplementedError

    def policy_model(self) -> Model:
        """Returns the model that is validated and saved. By default it is the current one."""
        return self.current_model()

    def model_settings(self) -> Settings:
        """Returns the model's options, with the task under the key `task`."""
        raise NotImplementedError

    def policy(self) -> Policy:
        """Returns `policy_model` as a `Policy`, which can be played and saved without Ray."""
        settings = self.model_settings()
        family = settings["task"].family
        env_config = self.config.env_config
        episode_options = episode_options_from_config(env_config, family)
        practice_options = {
            name: env_config[name] for name in family.practice_options.model_fields if name in env_config
        }
        return Policy(
            self.policy_model(),
            settings["task"],
            model_options_from_config(settings),
            episode_options,
            has_values=getattr(self.config, "vf_loss_coeff", 0) > 0,
            training={"algo": self.name, "steps": self.counters.steps} | practice_options,
        )

    def step(self) -> Results:
        """Runs one of RLlib's iterations, validates if that is due, and adds our keys to the result."""
        self._clocked_at = time.monotonic()
        self.ended_episodes = []
        result = super().step()
        self._after_step(result)
        self._add_elapsed_time()
        validated = self._validate_if_due()
        self.ended_episodes = [_with_worst_case_return(episode) for episode in self.ended_episodes]
        return {
            **result,
            "steps": self.counters.steps,
            "episodes": self.counters.episodes,
            "seconds": self.counters.seconds,
            "progress": self.progress,
            "device": self.device_name,
            "family": reference_to(self.model_settings()["task"].family),
            **_train_results(self.ended_episodes),
            "validated": validated,
            **self._latest_validation,
        }

    def _after_step(self, result: Results) -> None:
        """Lets a subclass add to RLlib's result, and update `counters` and `ended_episodes` from it."""

    def _add_elapsed_time(self) -> None:
        """Brings `counters.seconds` up to date. Validating and saving do not count as training time."""
        now = time.monotonic()
        self.counters.seconds += now - self._clocked_at
        self._clocked_at = now

    def validate(self, to_the_end: bool = True) -> Results:
        """Plays the validation split greedily.

        Args:
            to_the_end: Whether to play every episode to its end. If false, episodes are cut at the training
                step limit, and the results of the cut ones are estimated from a sample.

        Returns:
            The `validation_*` figures, or nothing if the task has no validation split.
        """
        step_limit = None if to_the_end else self.config.env_config.get("step_limit")
        self._latest_validation = validation_results(
            self._validated_policy(), step_limit, self.counters.steps
        )
        self.counters.validated = self.progress
        return self._latest_validation

    def _validated_policy(self) -> Policy:
        """Returns the policy, with a task whose validation split is cut down to `validation_sample`."""
        policy = self.policy()
        sample_size = getattr(self.config, "validation_sample", 0)
        return replace(policy, task=policy.task.sampled("validation", sample_size)) if sample_size else policy

    def _validate_if_due(self) -> bool:
        """Validates at evenly spaced points of the budget. Returns whether there are new results."""
        validations = getattr(self.config, "validations", 0)
        if not validations:
            return False
        is_due = int(self.progress * validations) > int(self.counters.validated * validations)
        is_finished = self.progress == 1
        # Tune wants its metric in every result, so a trial must wait for its first validation.
        must_wait = is_finished or (self._is_tune_trial and not self._latest_validation)
        if getattr(self.config, "overlap", False) and not must_wait:
            return self._validate_in_background(is_due)
        # A run that goes on past its budget, under a user's stopping rule, is validated every iteration.
        if is_due or is_finished or not self._latest_validation:
            self.validate(to_the_end=is_finished)
            return True
        return False

    def _validate_in_background(self, is_due: bool) -> bool:
        """Collects a finished validation, and starts one if it is due. Returns whether one had finished."""
        if self._background is None:
            self._background = BackgroundValidation(self.model_settings(), self._validated_policy())
        results = self._background.poll()
        if results:
            self._latest_validation = results
        if is_due and not self._background.is_busy:
            step_limit = self.config.env_config.get("step_limit")
            self._background.start(self.policy(), step_limit, self.counters.steps)
            self.counters.validated = self.progress
        return bool(results)

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        # On the new stack, RLlib calls `save_to_path`, which saves these.
        if not self.config.enable_rl_module_and_learner:
            self._save_extra_files(Path(checkpoint_dir))
        super().save_checkpoint(checkpoint_dir)

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        super().load_checkpoint(checkpoint_dir)
        self._restore_extra_files(Path(checkpoint_dir))

    def save_to_path(
        self, path: StrPath | None = None, *, filesystem: fs.FileSystem | None = None, **kwargs: object
    ) -> str:
        """Saves RLlib's checkpoint, with the policy and the counters.

        Args:
            path: A folder or a URI. By default, a new temporary folder.
            filesystem: The PyArrow file system that `path` is on, if `path` does not say.
            **kwargs: Passed to RLlib's `save_to_path`.

        Returns:
            The location of the checkpoint.
        """
        path = path or Path(tempfile.gettempdir(), str(uuid.uuid4()))
        with _staging_folder(path, filesystem) as (folder, location):
            super().save_to_path(folder, **kwargs)
            self._save_extra_files(folder)
        return location

    def restore_from_path(
        self, path: StrPath, *, filesystem: fs.FileSystem | None = None, **kwargs: object
    ) -> None:
        """Restores the state that `save_to_path` saved.

        Args:
            path: A folder or a URI.
            filesystem: The PyArrow file system that `path` is on, if `path` does not say.
            **kwargs: Passed to RLlib's `restore_from_path`.
        """
        with local_copy_of(path, filesystem) as folder:
            super().restore_from_path(folder, **kwargs)
            self._restore_extra_files(folder)

    def _save_extra_files(self, folder: Path) -> None:
        """Adds the policy and the counters to RLlib's checkpoint."""
        self.policy().save(folder / POLICY_FOLDER)
        write_text(folder / COUNTERS, json.dumps(asdict(self.counters)))

    def _restore_extra_files(self, folder: Path) -> None:
        """Restores what RLlib's own state lacks, from the files of `_save_extra_files`."""
        with reading(folder / COUNTERS) as data:
            self.counters = Counters(**json.loads(data))
        # Under a longer budget, the same steps are less progress.
        self.counters.validated = min(self.counters.validated, self.progress)


def _device_name(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)


def _with_worst_case_return(episode: dict[str, float]) -> dict[str, float]:
    """Returns the metrics with, for a cut episode, the return that matches the upper bound on its regret."""
    if episode["unfinished"] and not math.isnan(episode.get("regret", math.nan)):
        return episode | {"return": episode["optimal_return"] - episode["regret"]}
    return episode


def _train_results(episodes: list[dict[str, float]]) -> dict[str, float | None]:
    """Returns the `train_*` figures, over the episodes in which no reference policy took a step."""
    unguided = [episode for episode in episodes if not episode.get("guided")]
    results = summarise(unguided)
    if len(measured(unguided, "regret")) < len(measured(unguided, "optimal_return")):
        # Some were cut, and their family cannot bound the regret. A mean of the rest would flatter the agent.
        results |= {"regret": None, "return": None}
    names = "return", "steps", "regret", "unfinished", "masked_actions"
    return {f"train_{name}": results[name] for name in names}


def _locate(path: StrPath, filesystem: fs.FileSystem | None) -> tuple[fs.FileSystem, str]:
    """Returns the file system that a path or URI is on, and the path within it."""
    if filesystem is None and "://" in str(path):
        return fs.FileSystem.from_uri(path)
    return filesystem or fs.LocalFileSystem(), str(path)


@contextmanager
def _staging_folder(path: StrPath, filesystem: fs.FileSystem | None) -> Iterator[tuple[Path, str]]:
    """Yields a local folder whose contents end up at `path`, and the location to open them from."""
    filesystem, destination = _locate(path, filesystem)
    if isinstance(filesystem, fs.LocalFileSystem):
        local_path = Path(destination).resolve()
        yield local_path, str(local_path)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder), str(path)
        filesystem.create_dir(destination)
        fs.copy_files(folder, destination, destination_filesystem=filesystem, use_threads=False)


@contextmanager
def local_copy_of(path: StrPath, filesystem: fs.FileSystem | None = None) -> Iterator[Path]:
    """Yields a local folder with the contents of `path`: the folder itself, or a temporary download."""
    filesystem, source = _locate(path, filesystem)
    if isinstance(filesystem, fs.LocalFileSystem):
        yield Path(source).resolve()
        return
    with tempfile.TemporaryDirectory() as folder:
        fs.copy_files(source, folder, source_filesystem=filesystem, use_threads=False)
        yield Path(folder)

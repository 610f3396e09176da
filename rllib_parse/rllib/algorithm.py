"""What every algorithm gains here, on any runner: a budget, validation, and a policy in each checkpoint.

Checkpoints at an address, such as s3://bucket/name. They pass through a local folder.
"""

import json
import math
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pyarrow import fs
from ray.rllib.algorithms.algorithm import Algorithm

from rllib_parse.core.metrics import measured
from rllib_parse.core.registry import reference_to
from rllib_parse.core.run_files import COUNTERS
from rllib_parse.core.summary import summarise
from rllib_parse.nn.building import model_options_of
from rllib_parse.nn.interface import Model
from rllib_parse.nn.policy import POLICY_FOLDER, Policy, episode_options_of
from rllib_parse.rllib.budget import DEFAULT_BUDGET, Budget, Counters
from rllib_parse.rllib.cluster import ensure_ray
from rllib_parse.rllib.nodes import device_name
from rllib_parse.rllib.rendezvous import for_remote_learners
from rllib_parse.rllib.validation import BackgroundValidation, validation_results
from rllib_parse.utils.files import StrPath, reading, write_text


def _located(path: StrPath, filesystem: fs.FileSystem | None) -> tuple[fs.FileSystem, str]:
    if filesystem is None and "://" in str(path):
        return fs.FileSystem.from_uri(path)
    return filesystem or fs.LocalFileSystem(), str(path)


@contextmanager
def written_to(path: StrPath, filesystem: fs.FileSystem | None = None) -> Iterator[tuple[Path, str]]:
    """A local folder whose contents end up at `path`, and the name that opens them there."""
    found, place = _located(path, filesystem)
    if isinstance(found, fs.LocalFileSystem):
        yield Path(place).resolve(), str(Path(place).resolve())
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder), str(path)
        found.create_dir(place)
        fs.copy_files(folder, place, destination_filesystem=found, use_threads=False)


@contextmanager
def read_from(path: StrPath, filesystem: fs.FileSystem | None = None) -> Iterator[Path]:
    """A local folder with the contents of `path`."""
    found, place = _located(path, filesystem)
    if isinstance(found, fs.LocalFileSystem):
        yield Path(place).resolve()
        return
    with tempfile.TemporaryDirectory() as folder:
        fs.copy_files(place, folder, source_filesystem=found, use_threads=False)
        yield Path(folder)


def _at_its_worst(episode: dict[str, float]) -> dict[str, float]:
    """Gives a cut episode the return that goes with its regret, which is an upper bound."""
    if episode["unfinished"] and not math.isnan(episode.get("regret", math.nan)):
        return episode | {"return": episode["optimal_return"] - episode["regret"]}
    return episode


def _train_results(episodes: list[dict[str, float]]) -> dict[str, float | None]:
    # An episode in which a reference took steps says nothing of the agent.
    unguided = [episode for episode in episodes if not episode.get("guided")]
    results = summarise(unguided)
    if len(measured(unguided, "regret")) < len(measured(unguided, "optimal_return")):
        # Some were cut, and their family has no bound. A mean of the others would flatter the agent.
        results |= {"regret": None, "return": None}
    names = "return", "steps", "regret", "unfinished", "masked_actions"
    return {f"train_{name}": results[name] for name in names}


class ParsingAlgorithm(Algorithm):
    """Adds `steps`, `episodes`, `progress`, `device`, `family`, `train_*` and `validation_*` to each result.

    It reads `budget` and `validations` from the configuration, if they are there.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        ensure_ray()
        super().__init__(*arguments, **keywords)

    def setup(self, config: Any) -> None:
        self.counters = Counters()
        self.budget = Budget(*getattr(self.config, "budget", DEFAULT_BUDGET))
        self.ended_episodes: list[dict[str, float]] = []  # In the latest iteration.
        self.should_stop: Callable[[], bool] = lambda: False  # It can cut an iteration short.
        self._validation: dict[str, Any] = {}
        self._background: BackgroundValidation | None = None
        self._clocked_at = time.monotonic()
        with for_remote_learners():
            super().setup(config)
        self.device_name = self._learning_device()

    def _learning_device(self) -> str:
        if not self.config.enable_rl_module_and_learner:
            return device_name(self.current_model().device)
        answers = self.learner_group.foreach_learner(lambda learner: device_name(learner.device))
        return ", ".join(answer.get() for answer in answers)

    def has_lost_a_learner(self) -> bool:
        if not self.config.num_learners:
            return False
        answers = self.learner_group.foreach_learner(lambda _: True, timeout_seconds=10)
        return sum(answer.ok for answer in answers) < self.config.num_learners

    def cleanup(self) -> None:
        if self._background:
            self._background.stop()
        super().cleanup()

    def _setup_logdir(self) -> None:
        """Outside Tune, RLlib would leave an empty folder in ~/ray_results for every run."""
        if self._storage:
            super()._setup_logdir()
        else:
            self._logdir = tempfile.gettempdir()

    @property
    def progress(self) -> float:
        return self.budget.progress(self.counters)

    @property
    def name(self) -> str:
        """What `--algo` calls it, if it is one of ours."""
        is_ours = type(self).__module__ == "rllib_parse"
        return type(self).__name__.removeprefix("ModelV2").lower() if is_ours else type(self).__qualname__

    @property
    def validating_at(self) -> int | None:
        """The steps of the weights that are being validated in the background, if any are."""
        return self._background.steps if self._background and self._background.is_busy else None

    def current_model(self) -> Model:
        raise NotImplementedError

    def policy_model(self) -> Model:
        """The model that is validated and saved."""
        return self.current_model()

    def model_settings(self) -> dict[str, Any]:
        """The task and the model's options."""
        raise NotImplementedError

    def count(self, result: dict[str, Any]) -> None:
        """Brings `counters` and `ended_episodes` up to date, where `training_step` has not."""

    def policy(self) -> Policy:
        settings = self.model_settings()
        family, env_config = settings["task"].family, self.config.env_config
        episode_options = episode_options_of(env_config, family)
        practice = {
            name: env_config[name] for name in family.practice_options.model_fields if name in env_config
        }
        return Policy(
            self.policy_model(),
            settings["task"],
            model_options_of(settings),
            episode_options,
            has_values=getattr(self.config, "vf_loss_coeff", 0) > 0,
            training={"algo": self.name, "steps": self.counters.steps} | practice,
        )

    def clock(self) -> None:
        """Brings the training time up to date. Validating and saving are no part of it."""
        before, self._clocked_at = self._clocked_at, time.monotonic()
        self.counters.seconds += self._clocked_at - before

    def step(self) -> dict[str, Any]:
        self._clocked_at, self.ended_episodes = time.monotonic(), []
        result = super().step()
        self.count(result)
        self.clock()
        validated = self._validate_if_due()
        self.ended_episodes = list(map(_at_its_worst, self.ended_episodes))
        return {
            **result,
            **{name: getattr(self.counters, name) for name in ("steps", "episodes", "seconds")},
            "progress": self.progress,
            "device": self.device_name,
            "family": reference_to(self.model_settings()["task"].family),
            **_train_results(self.ended_episodes),
            "validated": validated,
            **self._validation,
        }

    def _validate_if_due(self) -> bool:
        """Whether there are new results."""
        if not (validations := getattr(self.config, "validations", 0)):
            return False
        is_due = int(self.progress * validations) > int(self.counters.validated * validations)
        # Tune wants its metric in every result, so under Tune the first validation is waited for.
        if (
            getattr(self.config, "overlap", False)
            and self.progress < 1
            and (self._validation or not self._storage)
        ):
            return self._validate_in_background(is_due)
        # Past its budget, as under a user's own stopping rule, a run is validated at every iteration.
        if validated := is_due or self.progress == 1 or not self._validation:
            self.validate(to_the_end=self.progress == 1)
        return validated

    def _validate_in_background(self, is_due: bool) -> bool:
        self._background = self._background or BackgroundValidation(self.model_settings(), self.policy())
        found = self._background.finished()
        self._validation = found or self._validation
        if is_due and not self._background.is_busy:
            self._background.begin(
                self.policy(), self.config.env_config.get("step_limit"), self.counters.steps
            )
            self.counters.validated = self.progress
        return bool(found)

    def validate(self, to_the_end: bool = True) -> dict[str, Any]:
        """Greedy play of the validation split. Unless `to_the_end`, training's step limit holds."""
        limit = None if to_the_end else self.config.env_config.get("step_limit")
        self._validation = validation_results(self.policy(), limit, self.counters.steps)
        self.counters.validated = self.progress
        return self._validation

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        if not self.config.enable_rl_module_and_learner:
            self._save_ours(Path(checkpoint_dir))
        super().save_checkpoint(checkpoint_dir)

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        super().load_checkpoint(checkpoint_dir)
        self._restore_ours(Path(checkpoint_dir))

    def save_to_path(self, path: Any = None, *, filesystem: Any = None, **keywords: Any) -> str:
        with written_to(path or Path(tempfile.gettempdir(), str(uuid.uuid4())), filesystem) as (folder, name):
            super().save_to_path(folder, **keywords)
            self._save_ours(folder)
        return name

    def restore_from_path(self, path: Any, *, filesystem: Any = None, **keywords: Any) -> None:
        with read_from(path, filesystem) as folder:
            super().restore_from_path(folder, **keywords)
            self._restore_ours(folder)

    def _save_ours(self, folder: Path) -> None:
        self.policy().save(folder / POLICY_FOLDER)
        write_text(folder / COUNTERS, json.dumps(asdict(self.counters)))

    def _restore_ours(self, folder: Path) -> None:
        with reading(folder / COUNTERS) as data:
            self.counters = Counters(**json.loads(data))
        self.counters.validated = min(self.counters.validated, self.progress)

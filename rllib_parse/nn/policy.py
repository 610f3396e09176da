"""A trained policy, and its folder of safetensors and JSON, which loads with neither Ray nor pickle."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from rllib_parse import migrations
from rllib_parse.core.abilities import ReadsWordVectors
from rllib_parse.core.choices import best_choices
from rllib_parse.core.common_options import TABLE, ModelOptions
from rllib_parse.core.family import Family
from rllib_parse.core.options import Options
from rllib_parse.core.outside_code import is_defined_in_script
from rllib_parse.core.packed import Packed
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.registry import built_in_families
from rllib_parse.core.run_files import (
    CONSTRUCTOR,
    FORMAT_VERSION,
    OLD_STACK_STATE,
    POLICY_FOLDER,
    SETTINGS,
    TASK,
    WEIGHTS,
    check_version,
    checkpoint_at,
)
from rllib_parse.core.task import BaseTask, read_task
from rllib_parse.nn.building import (
    build_model,
    model_of,
    model_options,
    model_options_of,
    word_vector_buffers,
)
from rllib_parse.nn.interface import Memory, Model
from rllib_parse.nn.stock_checkpoints import read_stock_model
from rllib_parse.nn.weights import load_weights
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, atomically, naming, reading, write_text


class Actor:
    """Scores the running episodes of one environment, and keeps the encoder's memory of them."""

    def __init__(self, model: Model, env: PackedEnv, size: int) -> None:
        self.model, self.env, self.memory = model, env, Memory(size)

    def scores(self, slots: np.ndarray) -> tuple[np.ndarray, Packed[np.ndarray]]:
        scores, _, observations = self.infer(slots, values=False)
        return scores, observations

    def infer(
        self, slots: np.ndarray, values: bool
    ) -> tuple[np.ndarray, np.ndarray | None, Packed[np.ndarray]]:
        observations = self.env.observe(slots)
        self.memory.slots = torch.from_numpy(slots)
        return *self.model.infer(observations, self.memory, values), observations


@dataclass
class Policy:
    model: Model
    task: BaseTask
    model_options: ModelOptions
    episode_options: Options
    has_values: bool = False  # Whether its value head is known to have been trained.
    training: dict[str, Any] = field(default_factory=dict)  # Its `algo`, `steps` and options of practice.

    @property
    def description(self) -> str:
        options = self.model_options
        return "look-up table" if options.encoder == TABLE else options.describe(self.has_given_vectors)

    @property
    def has_given_vectors(self) -> bool:
        family = self.task.family
        stand_ins = family.stand_in_vectors(self.task) if isinstance(family, ReadsWordVectors) else None
        return stand_ins is not None and any(
            not np.array_equal(buffer.cpu().numpy(), stand_ins) for buffer in word_vector_buffers(self.model)
        )

    def make_env(self, **keywords: object) -> PackedEnv:
        """A packed environment with the task and the rewards that the policy was trained on."""
        family = self.task.family
        rules = {**self.episode_options.model_dump(), **family.episode_options.for_scoring}
        return family.make_packed(**{"task": self.task, **rules, **keywords})

    def player(self, env: PackedEnv) -> Callable[[np.ndarray], np.ndarray]:
        """Greedy play of one batch of episodes, as `evaluation.play` wants it."""
        self.model.eval()
        actor: Actor | None = None

        def choose(slots: np.ndarray) -> np.ndarray:
            nonlocal actor
            actor = actor or Actor(self.model, env, slots.max() + 1)
            scores, observations = actor.scores(slots)
            return best_choices(scores, observations.candidates)

        return choose

    def act(self, observation: dict[str, np.ndarray]) -> int:
        """The greedy action for one of the Gymnasium environment's observations."""
        packed, mask = self.task.family.pack({name: array[None] for name, array in observation.items()})
        with torch.no_grad():
            scores = self.model.eval()(self.model.tensors(packed)).candidates
        return int(np.flatnonzero(mask[0])[int(scores.argmax())])

    def save(self, folder: Path) -> None:
        settings = {
            "format_version": FORMAT_VERSION,
            "model": self.model_options.model_dump(),
            "episode": self.episode_options.model_dump(),
            "has_values": self.has_values,
            "training": self.training,
        }
        write_text(folder / TASK, self.task.json_text)
        with atomically(folder / WEIGHTS) as scratch:
            weights = {
                name: tensor.cpu().contiguous().clone() for name, tensor in self.model.state_dict().items()
            }
            scratch.write_bytes(safetensors.torch.save(weights))
        write_text(folder / SETTINGS, json.dumps(settings, indent=1))


def find_policy(path: StrPath) -> Path | None:
    """The policy folder of a run or a checkpoint, or `path` if it is one.

    Where there is no such folder, `path` may name an agent that comes with the package.
    """
    folders = [(checkpoint := checkpoint_at(Path(path))) / POLICY_FOLDER, checkpoint]
    if not Path(path).exists() and len(Path(path).parts) == 1:
        folders += [family.agents / path for family in built_in_families() if family.agents]
    return next(
        (folder for folder in folders if any((folder / n).is_file() for n in (SETTINGS, WEIGHTS))), None
    )


def episode_options_of(env_config: dict[str, Any], family: Family) -> Options:
    """Returns the rules of play among an environment's keywords."""
    group = family.episode_options
    return group.checked({name: env_config[name] for name in group.model_fields if name in env_config})


def load_policy(path: StrPath, trust_pickle: bool = False, encoder: str | None = None) -> Policy:
    """Opens a saved agent.

    Args:
        path: A run, an export, a checkpoint, a Tune trial's folder, or the name of an agent in the package.
        trust_pickle: Whether to open a checkpoint of RLlib's own. It is made of pickles, which can run code.
        encoder: The model's `module:Class`, where the stored name no longer leads to it.
    """
    folder, checkpoint = find_policy(path), checkpoint_at(Path(path))
    has_pickles = any((checkpoint / name).exists() for name in (CONSTRUCTOR, OLD_STACK_STATE))
    if folder is None and has_pickles:
        return _stock_policy(checkpoint, trust_pickle, encoder)
    if folder is None:
        cause = f"it has no {POLICY_FOLDER}/{SETTINGS}" if Path(path).exists() else "there is no such folder"
        raise InputError(f"{path}: not a run with a saved policy: {cause}")
    with reading(folder / SETTINGS) as data:
        settings = json.loads(data)
        check_version(settings["format_version"])
    task = read_task(folder / TASK)
    with naming(folder / SETTINGS):
        stored = migrations.model_options(settings["model"])
        if trust_pickle and has_pickles and not encoder and is_defined_in_script(stored["encoder"]):
            stored["encoder"] = read_stock_model(checkpoint).settings["encoder"]  # Pickled with its code.
        options = model_options(task.family, stored | ({"encoder": encoder} if encoder else {}))
        episode_options = task.family.episode_options.checked(settings["episode"])
    with torch.random.fork_rng(devices=[]):
        model = build_model(task, options)
    with reading(folder / WEIGHTS) as data:
        model.load_state_dict(safetensors.torch.load(data))
    return Policy(
        model.eval(),
        task,
        options,
        episode_options,
        bool(settings.get("has_values")),
        settings.get("training", {}),
    )


def _stock_policy(checkpoint: Path, trust_pickle: bool, encoder: str | None) -> Policy:
    if not trust_pickle:
        raise InputError(
            f"{checkpoint} is a plain RLlib checkpoint. It is made of pickles, which can run any code when "
            "they are read. If you trust its maker, add --trust-pickle"
        )
    with naming(checkpoint):
        settings, weights, env_config = read_stock_model(checkpoint, encoder)
        with torch.random.fork_rng(devices=[]):
            model = model_of(settings)
        names = model.state_dict().keys()
        if added := [name for name in weights.keys() - names if "target" not in name]:
            raise InputError(
                f"it has the weights {min(added)}, which the model lacks. If RLlib added them, train with "
                "hiddens=[] and dueling=False"
            )
        load_weights(model, {name: weights[name] for name in names})
    task = settings["task"]
    episode_options = episode_options_of(env_config, task.family)
    return Policy(model.eval(), task, model_options_of(settings), episode_options, training={"algo": "rllib"})

"""A trained policy: how it plays, and how it is saved and loaded.

A saved policy is a folder of safetensors and JSON, which loads with neither Ray nor pickle.
"""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from rllib_parse import migrations
from rllib_parse.core.abilities import ReadsWordVectors
from rllib_parse.core.common_options import TABLE, ModelOptions, is_generating
from rllib_parse.core.divisions import division_of_network
from rllib_parse.core.family import Family
from rllib_parse.core.options import Options
from rllib_parse.core.outside_code import is_defined_in_script
from rllib_parse.core.packed import Packed
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.references import best_choices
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
    resolve_checkpoint,
)
from rllib_parse.core.task import BaseTask, read_task
from rllib_parse.nn.building import (
    build_model,
    find_encoder_class,
    model_from_config,
    model_options,
    model_options_from_config,
    word_vector_buffers,
)
from rllib_parse.nn.interface import Memory, Model
from rllib_parse.nn.proposing import proposer_of
from rllib_parse.nn.stock_checkpoints import read_stock_model
from rllib_parse.nn.weights import load_weights
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, atomically, naming, reading, write_text
from rllib_parse.utils.types import Json, Settings


class Actor:
    """Scores the running episodes of a packed environment that has `size` slots, and holds their `Memory`."""

    def __init__(self, model: Model, env: PackedEnv, size: int) -> None:
        self.model = model
        self.env = env
        self.memory = Memory(size)

    def scores(self, slots: np.ndarray) -> tuple[np.ndarray, Packed[np.ndarray]]:
        """Returns the scores [candidates] of the episodes in `slots`, and their observations."""
        scores, _, observations = self.infer(slots, values=False)
        return scores, observations

    def infer(
        self, slots: np.ndarray, values: bool
    ) -> tuple[np.ndarray, np.ndarray | None, Packed[np.ndarray]]:
        """Returns the scores [candidates], the values [slots] if asked for, and the observations."""
        observations = self.env.observe(slots)
        self.memory.slots = torch.from_numpy(slots)
        scores, state_values = self.model.infer(observations, self.memory, values)
        return scores, state_values, observations


@dataclass
class Policy:
    """A trained model, with all that is needed to play it. `load_policy` returns one.

    Attributes:
        model: The network.
        task: The task that it was trained on.
        model_options: The options that the model was built with.
        episode_options: The rules of play and the rewards that it was trained with.
        has_values: Whether its value head is known to have been trained.
        training: A record of its training: the `algo`, the `steps`, and options that apply only in training.
    """

    model: Model
    task: BaseTask
    model_options: ModelOptions
    episode_options: Options
    has_values: bool = False
    training: Json = field(default_factory=dict)

    @property
    def description(self) -> str:
        """A short description of the model, for tables of results."""
        options = self.model_options
        if options.encoder == TABLE:
            return "look-up table"
        network = options.describe(self.has_given_vectors)
        return f"{network}, which generates its actions" if proposer_of(self.model) else network

    @property
    def division(self) -> str | None:
        """Its benchmark division: the `division` of the model's class, or else what its inputs imply."""
        model_class = find_encoder_class(self.task.family, self.model_options.encoder)
        return getattr(model_class, "division", None) or division_of_network(self.model_options.uses_cues)

    @property
    def has_given_vectors(self) -> bool:
        """Whether the model has word vectors from a file, and not the family's placeholders."""
        family = self.task.family
        placeholders = family.stand_in_vectors(self.task) if isinstance(family, ReadsWordVectors) else None
        if placeholders is None:
            return False
        buffers = word_vector_buffers(self.model)
        return any(not np.array_equal(buffer.cpu().numpy(), placeholders) for buffer in buffers)

    def make_env(self, **keywords: object) -> PackedEnv:
        """Returns a new packed environment for evaluation, with the task and rewards of training.

        Args:
            **keywords: Keywords of the environment, which override the policy's.
        """
        family = self.task.family
        rules = {**self.episode_options.model_dump(), **family.episode_options.for_scoring}
        if proposer := proposer_of(self.model):
            rules.update(proposer.env_keywords)
            proposer.check_rules(rules | keywords)
        return family.make_packed(**{"task": self.task, **rules, **keywords})

    def player(self, env: PackedEnv) -> Callable[[np.ndarray], np.ndarray]:
        """Returns a function that plays one batch of episodes greedily.

        Args:
            env: The packed environment whose episodes are to be played.

        Returns:
            A function from the slots [episodes] of running episodes to their choices [episodes]. Its first
            call must include the highest slot. It caches what it has read, so get a new one after a reset.
        """
        self.model.eval()
        if proposer := proposer_of(self.model):
            return proposer.player(self.model, env)
        actor: Actor | None = None

        def choose(slots: np.ndarray) -> np.ndarray:
            nonlocal actor
            if actor is None:
                actor = Actor(self.model, env, slots.max() + 1)
            scores, observations = actor.scores(slots)
            return best_choices(scores, observations.candidates)

        return choose

    def act(self, observation: dict[str, np.ndarray]) -> int:
        """Chooses the greedy action in a Gymnasium environment.

        Args:
            observation: One observation, with no batch axis.

        Returns:
            The legal action with the highest score.

        Raises:
            InputError: If the observation has no mask. Only `player` generates actions, since that needs a
                memory of the episode.
        """
        if "action_mask" not in observation:
            raise InputError("act() needs the action mask. To generate actions, use evaluate() or player()")
        packed, mask = self.task.family.pack({name: array[None] for name, array in observation.items()})
        self.model.eval()
        with torch.no_grad():
            scores = self.model(self.model.tensors(packed)).candidates
        legal_actions = np.flatnonzero(mask[0])
        return int(legal_actions[int(scores.argmax())])

    def save(self, folder: Path) -> None:
        """Writes the task, the weights and the settings into `folder`, for `load_policy`."""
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


def with_actions(policy: Policy, actions: str | None) -> Policy:
    """Returns the policy as it plays with `--actions`. With None, it plays as it was trained to.

    Raises:
        InputError: If `actions` is neither "select" nor "generate", or the policy cannot generate.
    """
    if is_generating(actions) and not proposer_of(policy.model):
        raise InputError("this agent only selects among candidates. Train one with --actions generate")
    if actions != "select" or not proposer_of(policy.model):
        return policy
    model = copy.deepcopy(policy.model)
    del model.action_proposer
    return replace(
        policy, model=model, model_options=policy.model_options.model_copy(update={"actions": actions})
    )


def find_policy(path: StrPath) -> Path | None:
    """Returns the policy folder of a run or a checkpoint, `path` itself if it is one, or else None.

    A bare name that is not an existing path may name an agent that comes with the package.
    """
    checkpoint = resolve_checkpoint(Path(path))
    folders = [checkpoint / POLICY_FOLDER, checkpoint]
    if not Path(path).exists() and len(Path(path).parts) == 1:
        folders += [family.agents / path for family in built_in_families() if family.agents]
    for folder in folders:
        if (folder / SETTINGS).is_file() or (folder / WEIGHTS).is_file():
            return folder
    return None


def episode_options_from_config(env_config: Settings, family: Family) -> Options:
    """Returns the validated episode options among an environment's keywords."""
    options_class = family.episode_options
    return options_class.checked(
        {name: env_config[name] for name in options_class.model_fields if name in env_config}
    )


def load_policy(path: StrPath, trust_pickle: bool = False, encoder: str | None = None) -> Policy:
    """Loads a trained agent, on the CPU and in evaluation mode.

    Args:
        path: A run, an export, a checkpoint, a Tune trial's folder, or the name of an agent in the package.
        trust_pickle: Whether to read RLlib's pickles, which can run any code. That is needed for a
            checkpoint of a stock RLlib algorithm, and for a model class that was defined in a script.
        encoder: The model's class as `module:Class`, if the stored name no longer leads to it.

    Returns:
        A `Policy`. Its `act(observation)` plays in Gymnasium, `model` is the network, and `task` is the task
        that it was trained on.

    Raises:
        InputError: If there is no policy at `path`, its files are damaged, or it needs `trust_pickle`.
    """
    folder = find_policy(path)
    checkpoint = resolve_checkpoint(Path(path))
    has_pickles = any((checkpoint / name).exists() for name in (CONSTRUCTOR, OLD_STACK_STATE))
    if folder is None and has_pickles:
        return _load_stock_policy(checkpoint, trust_pickle, encoder)
    if folder is None:
        cause = f"it has no {POLICY_FOLDER}/{SETTINGS}" if Path(path).exists() else "there is no such folder"
        raise InputError(f"{path}: not a run with a saved policy: {cause}")
    with reading(folder / SETTINGS) as data:
        settings = json.loads(data)
        check_version(settings["format_version"])
    task = read_task(folder / TASK)
    with naming(folder / SETTINGS):
        model_settings = migrations.model_options(settings["model"])
        if encoder:
            model_settings = model_settings | {"encoder": encoder}
        elif trust_pickle and has_pickles and is_defined_in_script(model_settings["encoder"]):
            # A script's class cannot be imported, but the checkpoint has pickled it with its code.
            model_settings["encoder"] = read_stock_model(checkpoint).settings["encoder"]
        options = model_options(task.family, model_settings)
        episode_options = task.family.episode_options.checked(settings["episode"])
    with torch.random.fork_rng(devices=[]):  # Loading must not advance the caller's generator.
        model = build_model(task, options)
    with reading(folder / WEIGHTS) as data:
        model.load_state_dict(safetensors.torch.load(data))
    return Policy(
        model.eval(),
        task,
        options,
        episode_options,
        has_values=bool(settings.get("has_values")),
        training=settings.get("training", {}),
    )


def _load_stock_policy(checkpoint: Path, trust_pickle: bool, encoder: str | None) -> Policy:
    """Loads the policy in a checkpoint of one of RLlib's stock algorithms."""
    if not trust_pickle:
        raise InputError(
            f"{checkpoint} is a plain RLlib checkpoint. It is made of pickles, which can run any code when "
            "they are read. If you trust its maker, add --trust-pickle"
        )
    with naming(checkpoint):
        settings, weights, env_config = read_stock_model(checkpoint, encoder)
        with torch.random.fork_rng(devices=[]):
            model = model_from_config(settings)
        names = model.state_dict().keys()
        extra_names = [name for name in weights.keys() - names if "target" not in name]
        if extra_names:
            raise InputError(
                f"it has the weights {min(extra_names)}, which the model lacks. If RLlib added them, "
                "train with hiddens=[] and dueling=False"
            )
        load_weights(model, {name: weights[name] for name in names})
    task = settings["task"]
    episode_options = episode_options_from_config(env_config, task.family)
    options = model_options_from_config(settings)
    return Policy(model.eval(), task, options, episode_options, training={"algo": "rllib"})

"""The `check_family` function, which tests a new family against what the shared code assumes of it."""

import math
import traceback
from dataclasses import dataclass
from functools import cached_property

import gymnasium as gym
import numpy as np
import torch

from rllib_parse.core.common_options import TABLE, ModelOptions, PlayOptions
from rllib_parse.core.family import Family
from rllib_parse.core.metrics import summarise
from rllib_parse.core.packed import Packed
from rllib_parse.core.play import play
from rllib_parse.core.protocol import PackedEnv, Status
from rllib_parse.core.references import random_player
from rllib_parse.core.registry import family_named
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.task import BaseTask, load_task, task_from_text
from rllib_parse.evaluation.agents import play_policy
from rllib_parse.nn.building import build_model, encoder_name, model_options
from rllib_parse.nn.policy import Policy
from rllib_parse.rllib.options import ReturnOptions
from rllib_parse.runs.options import TrainOptions
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import say
from rllib_parse.utils.types import Settings

EPISODES = 4  # For each check that plays some.
STEP_LIMIT = 2000
FIRST_SLOT = np.arange(1)
COMMAND_KEYWORDS = ("config", "out", "resume", "json", "task")  # No option may have these names.


def check_family(env: str | Family, **options: object) -> None:
    """Checks that a family keeps to what the algorithms and commands assume. It starts no Ray.

    It checks the family's options and its task. It then plays a few episodes, to check copying, replay, the
    oracle, the results and the Gymnasium environment, and runs each of the family's encoders once.

    Args:
        env: The family, or what `--env` takes: a name, or `module:object`.
        **options: The task's options, such as `corpus`.

    Raises:
        InputError: If a check fails. The message lists the faults, each after the name of its check.
    """
    subject = _Subject(family_named(env), options)
    # Each stage relies on those before it, so checking ends with the first stage that has a fault.
    stages = (
        {"options": _check_options, "task": _check_task},
        {"protocol": _check_protocol},
        {"episodes": _check_episodes},
        {
            "oracle": _check_oracle,
            "results": _check_results,
            "gymnasium": _check_gymnasium,
            "models": _check_models,
        },
    )
    for checks in stages:
        faults = []
        for name, check in checks.items():
            try:
                check(subject)
            except _Fault as fault:
                faults.append(f"{name}: {fault}")
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                faults.append(f"{name}: {error!r}, at {frame.filename}, line {frame.lineno}")
        if faults:
            raise InputError("\n- ".join([f"the {subject.family.name} family has faults:", *faults]))


class _Fault(Exception):
    """A requirement that the family does not meet."""


@dataclass
class _Subject:
    """The family under test, with its task, which is built when a check first needs it."""

    family: Family
    options: Settings

    @cached_property
    def task(self) -> BaseTask:
        return load_task(env=self.family, **self.options)

    def make_env(self, **keywords: object) -> PackedEnv:
        return self.family.make_packed(task=self.task, **keywords)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise _Fault(fault)


def _contents(packed: Packed[np.ndarray]) -> list[object]:
    """Returns a packed observation as plain lists, which can be compared with `==`."""
    tables = (packed.states, packed.candidates, *packed.sequences.values())
    return [(rows.columns, rows.values.tolist(), rows.offsets.tolist()) for rows in tables]


def _check_options(subject: _Subject) -> None:
    """Checks that no option has the name of a shared one, and that the default encoder exists."""
    family = subject.family
    shared = {
        *TrainOptions.model_fields,
        *PlayOptions.model_fields,
        *ReturnOptions.model_fields,
        *COMMAND_KEYWORDS,
    }
    inherited = {*CorpusOptions.model_fields, *ModelOptions.model_fields}
    reserved = shared - inherited
    for group in family.option_groups:
        for name in group.model_fields:
            _require(name not in reserved, f"the option {name!r} has the name of a shared one")
    encoder = encoder_name(family, {})
    _require(
        ":" in encoder or encoder in family.encoders(),
        f"the default encoder {encoder!r} is not among its own",
    )


def _check_task(subject: _Subject) -> None:
    """Checks that the task has the right class, has training examples, and survives a trip through JSON."""
    task = subject.task
    _require(type(task) is subject.family.task_class, "build_task must return an instance of task_class")
    _require(task.split_sizes()["train"], "no example has the split 'train'")
    _require(
        task_from_text(task.json_text).examples == task.examples,
        "its examples change on the way through JSON, as they go to workers. Use tuples, or define from_json",
    )


def _check_protocol(subject: _Subject) -> None:
    """Checks that the packed environment has every public member of `PackedEnv`."""
    env = subject.make_env()
    members = [*PackedEnv.__annotations__, *vars(PackedEnv)]
    missing = [name for name in members if not name.startswith("_") and not hasattr(env, name)]
    _require(not missing, f"its packed environment lacks {', '.join(missing)}")


def _check_episodes(subject: _Subject) -> None:
    """Plays random episodes, and checks their steps, copies, returns and replays."""
    env = subject.make_env(step_limit=STEP_LIMIT)
    copy = env.variant()
    rng = np.random.default_rng(0)
    trains_without_limit = subject.family.defaults.get("train_step_limit") == 0
    for example in env.examples[:EPISODES]:
        env.reset(0, example)
        observations = [env.observe(FIRST_SLOT)]
        total_reward = 0.0
        status = int(Status.RUNNING)
        while status == Status.RUNNING:
            observation = observations[-1]
            _require(len(observation.candidates), "a state has no candidate")
            copy.copy_from(env, 0, 0)
            choice = int(rng.integers(len(observation.candidates)))
            reward, status = env.step_one(0, choice)
            _require(math.isfinite(reward), f"a reward is {reward}")
            _require(
                _contents(copy.observe(FIRST_SLOT)) == _contents(observation),
                "a step changed a copy of the episode",
            )
            _require(
                copy.step_one(0, choice) == (reward, status), "the same choice gave another reward or status"
            )
            observations.append(env.observe(FIRST_SLOT))
            total_reward += reward
        _require(
            not (status == Status.STEP_LIMIT and trains_without_limit),
            f"an episode ran for {STEP_LIMIT} steps. If that is meant, set a train_step_limit",
        )
        _require(
            math.isclose(env.metrics(0)["return"], total_reward, abs_tol=1e-6),
            "`return` is not the sum of the rewards",
        )
        _check_replay(env.replay([env.trajectory(0)]), observations)


def _check_replay(replayed: Packed[np.ndarray], observations: list[Packed[np.ndarray]]) -> None:
    """Checks that an episode's replay holds the `observations` that were seen while it was played."""
    states = np.concatenate([observation.states.values for observation in observations])
    candidates = np.concatenate([observation.candidates.values for observation in observations])
    _require(
        np.array_equal(states, replayed.states.values)
        and np.array_equal(candidates, replayed.candidates.values),
        "replaying an episode gave other observations. They must depend only on the example and the choices",
    )
    for name, sequence in replayed.sequences.items():
        for observation in observations:
            length = observation.states[name][0]
            _require(
                np.array_equal(observation.sequences[name].values, sequence.values[:length]),
                f"a step changed earlier rows of the sequence {name!r}, which may only grow",
            )


def _check_oracle(subject: _Subject) -> None:
    """Checks that the oracle gives each candidate a cost, and that following it has no regret."""
    env = subject.make_env(step_limit=STEP_LIMIT)
    if not subject.family.has_oracle:
        return
    for example in env.examples[:EPISODES]:
        env.reset(0, example)
        status = int(Status.RUNNING)
        while status == Status.RUNNING:
            costs = env.reference_costs(FIRST_SLOT)
            _require(
                len(costs) == len(env.observe(FIRST_SLOT).candidates),
                "it must give a cost for each candidate",
            )
            _require(costs.min() == 0, f"the best candidate must cost 0, and costs {costs.min():g}")
            _, status = env.step_one(0, int(costs.argmin()))
        regret = env.metrics(0)["regret"]
        _require(
            math.isnan(regret) or abs(regret) <= 1e-4,  # It is NaN where no optimum is known.
            f"following it gives a regret of {regret:g}, so it or the optimum is wrong",
        )


def _check_results(subject: _Subject) -> None:
    """Checks that `stats` has the required keys, and that episodes measure the objective."""
    family = subject.family
    env = subject.make_env(step_limit=STEP_LIMIT)
    objective = family.metrics.objective
    _require(
        objective in ("regret", "return", *family.metrics.score_names), f"no score is named {objective!r}"
    )
    missing = {"name", "splits", "baselines", "selection"} - family.stats(env).keys()
    _require(not missing, f"stats lacks {', '.join(sorted(missing))}")
    options = model_options(family, {})
    policy = Policy(build_model(subject.task, options), subject.task, options, family.episode_options())
    env.examples = env.examples[:EPISODES]
    _require(
        summarise(play_policy(policy, env), family.metrics)[objective] is not None,
        f"sweeps rank by {objective!r}, but episodes do not measure it",
    )


def _check_gymnasium(subject: _Subject) -> None:
    """Checks that packing the Gymnasium environment's first observation gives the packed environment's."""
    gym_env = gym.make(subject.family.env_id, task=subject.task)
    env = subject.make_env()
    observation, _ = gym_env.reset(options={"index": 0})
    env.reset(0, env.examples[0])
    packed, _ = subject.family.pack({name: array[None] for name, array in observation.items()})
    _require(
        _contents(packed) == _contents(env.observe(FIRST_SLOT)), "`pack` does not give the packed observation"
    )


def _check_models(subject: _Subject) -> None:
    """Checks that each encoder gives finite, differentiable scores and values of the right shapes."""
    env = subject.make_env(step_limit=8)
    examples = [env.examples[0], env.examples[-1]]
    rng = np.random.default_rng(0)
    play(env, lambda batch_env: random_player(batch_env, rng), examples)
    observations = env.replay([env.trajectory(slot) for slot in range(len(examples))])
    for name in subject.family.encoders().keys() - {TABLE}:
        options = model_options(subject.family, {"encoder": name})
        try:
            model = build_model(subject.task, options)
        except InputError as error:
            # An encoder may need other task options, but the default one must take these.
            if name == encoder_name(subject.family, {}):
                raise
            say(f"The encoder {name} was not checked: {error}")
            continue
        scores, values = model(model.tensors(observations), values=True)
        for kind, output, length in (
            ("scores", scores, len(observations.candidates)),
            ("values", values, len(observations.states)),
        ):
            shape = None if output is None else list(output.shape)
            _require(
                shape == [length], f"{name} must give {kind} of shape [{length}] here, and gives {shape}"
            )
            _require(
                output.requires_grad and torch.isfinite(output).all(),
                f"{name}'s {kind} have no gradient, or are not finite",
            )

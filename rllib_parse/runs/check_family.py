"""Tells a family's author what shared code would trip over."""

import math
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rllib_parse.core.common_options import TABLE, ModelOptions, PlayOptions
from rllib_parse.core.family import Family
from rllib_parse.core.packed import Packed
from rllib_parse.core.play import play
from rllib_parse.core.protocol import PackedEnv, Status
from rllib_parse.core.references import random_player
from rllib_parse.core.registry import family_named
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.summary import summarise
from rllib_parse.core.task import BaseTask, load_task, task_from_text
from rllib_parse.evaluation.agents import play_policy
from rllib_parse.nn.building import build_model, encoder_name, model_options
from rllib_parse.nn.policy import Policy
from rllib_parse.rllib.options import ReturnOptions
from rllib_parse.runs.options import TrainOptions
from rllib_parse.utils.errors import InputError

EPISODES, MOST_STEPS = 4, 2000
ONLY = np.arange(1)


class _Fault(Exception):
    pass


def check_family(env: str | Family, **options: object) -> None:
    """Plays a few episodes and runs each model, with no Ray. Raises an `InputError` that lists the faults.

    `env` is what `--env` takes. The keywords are the task's options.
    """
    subject, faults = _Subject(family_named(env), options), []
    for checks in ((_options, _task), (_protocol,), (_episodes,), (_oracle, _results, _gymnasium, _models)):
        for check in checks:
            try:
                check(subject)
            except _Fault as fault:
                faults.append(f"{check.__name__[1:]}: {fault}")
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                faults.append(f"{check.__name__[1:]}: {error!r}, at {place.filename}, line {place.lineno}")
        if faults:  # The later checks would only fail in their wake.
            raise InputError("\n- ".join([f"the {subject.family.name} family has faults:", *faults]))


@dataclass
class _Subject:
    family: Family
    options: Mapping[str, Any]

    @cached_property
    def task(self) -> BaseTask:
        return load_task(env=self.family, **self.options)

    def make_env(self, **keywords: object) -> PackedEnv:
        return self.family.make_packed(task=self.task, **keywords)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise _Fault(fault)


def _contents(packed: Packed[np.ndarray]) -> list[object]:
    tables = (packed.states, packed.candidates, *packed.sequences.values())
    return [(rows.columns, rows.values.tolist(), rows.offsets.tolist()) for rows in tables]


def _options(subject: _Subject) -> None:
    family = subject.family
    inherited = {*CorpusOptions.model_fields, *ModelOptions.model_fields}
    taken = {
        *TrainOptions.model_fields,
        *PlayOptions.model_fields,
        *ReturnOptions.model_fields,
        "config",
        "out",
        "resume",
        "json",
        "task",
    } - inherited
    for name in (name for group in family.option_groups for name in group.model_fields):
        _require(name not in taken, f"the option {name!r} has the name of a shared one")
    encoder = encoder_name(family, {})
    _require(
        ":" in encoder or encoder in family.encoders(),
        f"the default encoder {encoder!r} is not among its own",
    )


def _task(subject: _Subject) -> None:
    task = subject.task
    _require(type(task) is subject.family.task_class, "build_task must return an instance of task_class")
    _require(task.split_sizes()["train"], "no example has the split 'train'")
    _require(
        task_from_text(task.json_text).examples == task.examples,
        "its examples change on the way through JSON, as they go to workers. Use tuples, or define from_json",
    )


def _protocol(subject: _Subject) -> None:
    env, names = subject.make_env(), [*PackedEnv.__annotations__, *vars(PackedEnv)]
    lacking = [name for name in names if not name.startswith("_") and not hasattr(env, name)]
    _require(not lacking, f"its packed environment lacks {', '.join(lacking)}")


def _episodes(subject: _Subject) -> None:
    env, stream = subject.make_env(step_limit=MOST_STEPS), np.random.default_rng(0)
    copies = env.variant()
    for example in env.examples[:EPISODES]:
        env.reset(0, example)
        seen, total, status = [env.observe(ONLY)], 0.0, int(Status.RUNNING)
        while status == Status.RUNNING:
            _require(len(seen[-1].candidates), "a state has no candidate")
            copies.copy_from(env, 0, 0)
            choice = int(stream.integers(len(seen[-1].candidates)))
            reward, status = env.step_one(0, choice)
            _require(math.isfinite(reward), f"a reward is {reward}")
            _require(
                _contents(copies.observe(ONLY)) == _contents(seen[-1]), "a step changed a copy of the episode"
            )
            _require(
                copies.step_one(0, choice) == (reward, status),
                "the same choice gave another reward or status",
            )
            seen.append(env.observe(ONLY))
            total += reward
        is_endless = status == Status.STEP_LIMIT and subject.family.defaults.get("train_step_limit") == 0
        _require(
            not is_endless, f"an episode ran for {MOST_STEPS} steps. If that is meant, set a train_step_limit"
        )
        _require(
            math.isclose(env.metrics(0)["return"], total, abs_tol=1e-6),
            "`return` is not the sum of the rewards",
        )
        _check_replay(env.replay([env.trajectory(0)]), seen)


def _check_replay(replayed: Packed[np.ndarray], seen: list[Packed[np.ndarray]]) -> None:
    live = [
        np.concatenate([one.states.values for one in seen]),
        np.concatenate([one.candidates.values for one in seen]),
    ]
    _require(
        all(map(np.array_equal, live, (replayed.states.values, replayed.candidates.values))),
        "replaying an episode gave other observations. They must depend only on the example and the choices",
    )
    for name, whole in replayed.sequences.items():
        for one in seen:
            _require(
                np.array_equal(one.sequences[name].values, whole.values[: one.states[name][0]]),
                f"a step changed earlier rows of the sequence {name!r}, which may only grow",
            )


def _oracle(subject: _Subject) -> None:
    env = subject.make_env(step_limit=MOST_STEPS)
    for example in env.examples[:EPISODES] if subject.family.has_oracle else ():
        env.reset(0, example)
        status = int(Status.RUNNING)
        while status == Status.RUNNING:
            costs = env.reference_costs(ONLY)
            _require(
                len(costs) == len(env.observe(ONLY).candidates), "it must give a cost for each candidate"
            )
            _require(costs.min() == 0, f"the best candidate must cost 0, and costs {costs.min():g}")
            _, status = env.step_one(0, int(costs.argmin()))
        regret = env.metrics(0)["regret"]
        _require(
            not abs(regret) > 1e-4,
            f"following it gives a regret of {regret:g}, so it or the optimum is wrong",
        )


def _results(subject: _Subject) -> None:
    family = subject.family
    env, objective = subject.make_env(step_limit=MOST_STEPS), family.metrics.objective
    _require(
        objective in ("regret", "return", *family.metrics.score_names), f"no score is named {objective!r}"
    )
    lacking = {"name", "splits", "baselines", "selection"} - family.stats(env).keys()
    _require(not lacking, f"stats lacks {', '.join(sorted(lacking))}")
    options = model_options(family, {})
    policy = Policy(build_model(subject.task, options), subject.task, options, family.episode_options())
    env.examples = env.examples[:EPISODES]
    _require(
        summarise(play_policy(policy, env), family.metrics)[objective] is not None,
        f"sweeps rank by {objective!r}, but episodes do not measure it",
    )


def _gymnasium(subject: _Subject) -> None:
    single, env = gym.make(subject.family.env_id, task=subject.task), subject.make_env()
    observation, _ = single.reset(options={"index": 0})
    env.reset(0, env.examples[0])
    packed, _ = subject.family.pack({name: array[None] for name, array in observation.items()})
    _require(_contents(packed) == _contents(env.observe(ONLY)), "`pack` does not give the packed observation")


def _models(subject: _Subject) -> None:
    env, slots = subject.make_env(step_limit=8), np.arange(2)
    play(env, partial(random_player, stream=np.random.default_rng(0)), [env.examples[0], env.examples[-1]])
    observations = env.replay([env.trajectory(slot) for slot in slots.tolist()])
    for name in subject.family.encoders().keys() - {TABLE}:
        options = model_options(subject.family, {"encoder": name})
        model = build_model(subject.task, options)
        scores, values = model(model.tensors(observations), values=True)
        for kind, found, rows in (
            ("scores", scores, observations.candidates),
            ("values", values, observations.states),
        ):
            shape = found if found is None else list(found.shape)
            _require(
                shape == [len(rows)],
                f"{name} must give {kind} of shape [{len(rows)}] here, and gives {shape}",
            )
            _require(
                found.requires_grad and torch.isfinite(found).all(),
                f"{name}'s {kind} have no gradient, or are not finite",
            )

"""Evaluates any function from observations to actions, such as another library's agent."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import gymnasium as gym
import numpy as np

from rllib_parse.core.family import Family
from rllib_parse.core.gymnasium_envs import ParsingEnv
from rllib_parse.core.play import play
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.task import BaseTask
from rllib_parse.core.tracks import Track
from rllib_parse.evaluation.records import Evaluation, evaluation_of, joined
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked

STEP_LIMIT = 20_000  # A function that keeps to a masked action would never end its episode.
Act = Callable[[Any], Any]


def evaluate_function(
    act: Act,
    family: Family,
    track: Track | None,
    split: str,
    observations: str,
    per_sentence: bool,
    options: Mapping[str, Any],
) -> Evaluation:
    """`options` are the environment's keywords.

    `act` takes one Gymnasium observation and gives its action or, with `observations="packed"`, takes a
    packed batch and gives a choice for each state.
    """
    if observations not in ("padded", "packed"):
        raise InputError(f"observations must be 'padded' or 'packed', not {observations!r}")
    parts = []
    for test in (track and track.tests) or [{}]:
        keywords = {**(track.settings if track else {}), **options, **test, "split": "all" if test else split}
        env = family.make_packed(**{**keywords, **family.episode_options.for_scoring})
        if (task := cast(BaseTask, env.task).sampled(keywords["split"], None)) is not env.task:
            env = env.variant(task=task)
        limited = env.variant(step_limit=options.get("step_limit", STEP_LIMIT))
        if observations == "packed":
            episodes = play(limited, lambda own: lambda slots: np.asarray(act(own.observe(slots)), np.int64))
        else:
            episodes = _play_padded(act, family, keywords | {"task": task}, limited)
        name = getattr(act, "__name__", type(act).__name__)
        parts.append(evaluation_of(task, env, split, name, episodes, per_sentence))
    results = joined(parts, family) if track and track.tests else parts[0]
    if track:
        results["track"] = track.verdict(track.departures(family, options))
    return results


def _play_padded(
    act: Act, family: Family, keywords: dict[str, Any], scorer: PackedEnv
) -> list[dict[str, float]]:
    """The agent sees the environment that it trained in. `scorer` takes the same steps, and has an oracle."""
    env = cast(ParsingEnv, gym.make(family.env_id, disable_env_checker=True, **keywords).unwrapped)
    episodes = []
    for index in tracked(range(len(scorer.examples)), "Playing the agent"):
        observation, _ = env.reset(options={"index": index})
        scorer.reset(0, scorer.examples[index])
        has_ended = False
        while not has_ended:
            action = int(np.asarray(act(observation)).item())
            _, status = scorer.step_one(0, env.choice_of(action))
            observation, _, terminated, truncated, _ = env.step(action)
            has_ended = bool(terminated or truncated or status)
        episodes.append(scorer.metrics(0, detailed=True))
    return episodes

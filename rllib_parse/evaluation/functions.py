"""Evaluates any function from observations to actions, such as another library's agent."""

import time
from collections.abc import Callable
from typing import Any, cast

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from rllib_parse.core.divisions import NO_DIVISION
from rllib_parse.core.family import Family
from rllib_parse.core.gymnasium_envs import ParsingEnv
from rllib_parse.core.play import play
from rllib_parse.core.protocol import PackedEnv, Player
from rllib_parse.core.task import BaseTask
from rllib_parse.core.tracks import Track
from rllib_parse.evaluation.records import Evaluation, build_evaluation, join_evaluations
from rllib_parse.nn.proposing import ProposesActions
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Settings

STEP_LIMIT = 20_000  # Without a limit, a function that keeps choosing a masked action would never finish.
PolicyFunction = Callable[[Any], ArrayLike]


class _TimedFunction:
    """Calls a function, and adds up the CPU time that this process spends in it."""

    def __init__(self, act: PolicyFunction) -> None:
        self.act = act
        self.seconds = 0.0

    def __call__(self, observation: object) -> ArrayLike:
        started = time.process_time()
        action = self.act(observation)
        self.seconds += time.process_time() - started
        return action


def evaluate_function(
    act: PolicyFunction,
    family: Family,
    track: Track | None,
    split: str,
    observations: str,
    per_sentence: bool,
    division: str | None,
    options: Settings,
    generates: bool = False,
) -> Evaluation:
    """Plays each sentence of a split, or of a track's test tasks, once with `act`, and returns the results.

    `act` takes one Gymnasium observation and returns its action. With `observations="packed"`, it takes a
    packed batch and returns a choice for each state. `options` are the environment's keywords. If it
    `generates`, its observations have no candidates, and its actions are composed.
    """
    if observations not in ("padded", "packed"):
        raise InputError(f"observations must be 'padded' or 'packed', not {observations!r}")
    if generates and (observations == "packed" or not isinstance(family, ProposesActions)):
        raise InputError(
            "a function can generate actions only in the chart environment, from padded observations"
        )
    track_settings = track.settings if track else {}
    test_tasks = track.tests if track else ()
    agent_name = getattr(act, "__name__", type(act).__name__)
    timed_act = _TimedFunction(act)
    evaluations = []
    for test_settings in test_tasks or [{}]:
        played_split = "all" if test_settings else split
        keywords = {**track_settings, **options, **test_settings, "split": played_split}
        env = family.make_packed(**{**keywords, **family.episode_options.for_scoring})
        task = cast(BaseTask, env.task).sampled(played_split, None)
        if task is not env.task:
            env = env.variant(task=task)
        agent_env = env.variant(step_limit=options.get("step_limit", STEP_LIMIT))
        if generates:
            agent_env = agent_env.variant(refusal_limit=STEP_LIMIT)  # With a limit, refusals are reported.
            keywords["actions"] = "generate"
        if observations == "packed":
            episodes = _play_packed(timed_act, agent_env)
        else:
            episodes = _play_padded(timed_act, family, keywords | {"task": task}, agent_env)
        evaluations.append(build_evaluation(task, env, split, agent_name, episodes, per_sentence))
    results = join_evaluations(evaluations, family) if test_tasks else evaluations[0]
    results["division"] = division
    results.step_microseconds = (
        1e6 * timed_act.seconds / sum(episode["steps"] for episode in results.episodes)
    )
    if track:
        undeclared = [] if division else [NO_DIVISION]
        results["track"] = track.verdict(track.departures(family, options) + undeclared)
    return results


def _play_packed(act: PolicyFunction, env: PackedEnv) -> list[dict[str, float]]:
    """Plays the examples in batches, and returns each episode's metrics."""

    def make_player(batch_env: PackedEnv) -> Player:
        return lambda slots: np.asarray(act(batch_env.observe(slots)), np.int64)

    return play(env, make_player)


def _play_padded(
    act: PolicyFunction, family: Family, keywords: Settings, scoring_env: PackedEnv
) -> list[dict[str, float]]:
    """Plays the examples one at a time in a Gymnasium environment, and returns each episode's metrics.

    The agent sees an environment with the `keywords` that it was trained with. `scoring_env` takes the same
    steps, and supplies the metrics, since it always has an oracle.
    """
    env = cast(ParsingEnv, gym.make(family.env_id, disable_env_checker=True, **keywords).unwrapped)
    episodes = []
    for index in tracked(range(len(scoring_env.examples)), "Playing the agent"):
        observation, _ = env.reset(options={"index": index})
        scoring_env.reset(0, scoring_env.examples[index])
        has_ended = False
        while not has_ended:
            action = np.squeeze(act(observation)).tolist()
            _, status = scoring_env.step_one(0, env.choice_of(action))
            observation, _, terminated, truncated, _ = env.step(action)
            has_ended = bool(terminated or truncated or status)
        episodes.append(scoring_env.metrics(0, detailed=True))
    return episodes

"""Greedy play of the validation split, here or in a process of its own."""

from typing import Any

import numpy as np
import ray
import torch

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.options import Options
from rllib_parse.core.summary import summarise
from rllib_parse.evaluation.agents import play_policy
from rllib_parse.nn.building import model_of
from rllib_parse.nn.policy import Policy
from rllib_parse.nn.weights import load_weights, numpy_weights
from rllib_parse.rllib.module import Weights

# Of the cut episodes, this many are played to their ends, or this share of the split if that is more.
SAMPLE_SIZE, SAMPLE_SHARE = 16, 0.1
# An untrained agent's episodes are the longest of all, and its score needs the least precision.
UNTRAINED_SAMPLE_SIZE, UNTRAINED_STEP_LIMIT = 8, 128


def validation_results(policy: Policy, step_limit: int | None, steps: int) -> dict[str, Any]:
    """Returns the `validation_*` figures of a policy that has trained for `steps`.

    A half-trained agent may fill whole charts, which takes longer than its training did. So episodes are cut
    at `step_limit`, and only a sample of those that were cut are played to their ends, to stand for the rest.
    """
    if not policy.task.split_sizes()["validation"]:
        return {}
    metrics, limit = (
        policy.task.family.metrics,
        step_limit if policy.task.family.bounds_cut_episodes else None,
    )
    sample_size = max(SAMPLE_SIZE, int(SAMPLE_SHARE * policy.task.split_sizes()["validation"]))
    if limit and not steps:
        limit, sample_size = min(limit, UNTRAINED_STEP_LIMIT), UNTRAINED_SAMPLE_SIZE
    env = policy.make_env(split="validation", step_limit=limit)
    episodes = dict(zip(env.examples, play_policy(policy, env), strict=True))
    cut = [example for example, one in episodes.items() if one["unfinished"] and one["steps"] == limit]
    cut.sort(key=lambda example: episodes[example]["return"])  # At its worst, which follows the chart's size.
    count = min(len(cut), sample_size)
    strata = [stratum.tolist() for stratum in np.array_split(cut, count)] if cut else []
    sample = [stratum[len(stratum) // 2] for stratum in strata]
    finished = play_policy(policy, env.variant(step_limit=None), sample)
    for stratum, example, episode in zip(strata, sample, finished, strict=True):
        episodes |= dict.fromkeys(stratum, episode | {"unfinished": 1}) | {example: episode}
    results = summarise(list(episodes.values()), metrics)
    names = ("return", "steps", "regret", "unfinished", *metrics.score_names)
    return {f"validation_{name}": results[name] for name in names} | {"validation_at": steps}


@ray.remote(num_cpus=0, max_restarts=-1)  # It mostly idles, and must not wait for a CPU that runners hold.
class _Validator:
    def __init__(
        self, model_settings: dict[str, Any], model_options: ModelOptions, episode_options: Options
    ) -> None:
        torch.set_num_threads(1)
        self.policy = Policy(model_of(model_settings), model_settings["task"], model_options, episode_options)

    def validate(self, weights: Weights, step_limit: int | None, steps: int) -> dict[str, Any]:
        load_weights(self.policy.model, weights)
        return validation_results(self.policy, step_limit, steps)


class BackgroundValidation:
    """One validation at a time, which training never waits for."""

    def __init__(self, model_settings: dict[str, Any], policy: Policy) -> None:
        self._settings = ray.put(model_settings)  # Ray can restart the actor only while this is held.
        self._actor = _Validator.remote(self._settings, policy.model_options, policy.episode_options)  # type: ignore[attr-defined]
        self._pending: Any = None
        self.steps = 0  # Those of the latest validation's weights.

    @property
    def is_busy(self) -> bool:
        return self._pending is not None

    def begin(self, policy: Policy, step_limit: int | None, steps: int) -> None:
        self._pending = self._actor.validate.remote(numpy_weights(policy.model), step_limit, steps)
        self.steps = steps

    def finished(self) -> dict[str, Any] | None:
        """The results, once. A validation whose process was lost has none."""
        if not (self.is_busy and ray.wait([self._pending], timeout=0)[0]):
            return None
        done, self._pending = self._pending, None
        try:
            return ray.get(done)
        except ray.exceptions.RayActorError:
            return None

    def stop(self) -> None:
        ray.kill(self._actor)

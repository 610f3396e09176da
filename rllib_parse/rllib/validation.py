"""Greedy play of the validation split during training, in this process or in a background actor."""

import numpy as np
import ray
import torch
from ray import ObjectRef

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.metrics import summarise
from rllib_parse.core.options import Options
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.task import BaseTask
from rllib_parse.evaluation.agents import play_policy
from rllib_parse.nn.building import model_from_config
from rllib_parse.nn.policy import Policy
from rllib_parse.nn.weights import load_weights, numpy_weights
from rllib_parse.rllib.module import Weights
from rllib_parse.utils.types import Results, Settings

# Of the cut episodes, this many are played to their ends, or this share of the split if that is more.
SAMPLE_SIZE = 16
SAMPLE_SHARE = 0.1
# An untrained agent's episodes are the longest of all, and its score needs the least precision.
UNTRAINED_SAMPLE_SIZE = 8
UNTRAINED_STEP_LIMIT = 128


def validation_results(policy: Policy, step_limit: int | None, steps: int) -> Results:
    """Returns the `validation_*` figures of a policy that has trained for `steps`.

    A half-trained agent may fill whole charts, which takes longer than its training did. So episodes are cut
    at `step_limit`, and only a sample of those that were cut are played to their ends, to stand for the rest.
    """
    split_size = policy.task.split_sizes()["validation"]
    if not split_size:
        return {}
    family = policy.task.family
    if not family.bounds_cut_episodes:
        step_limit = None
    sample_size = max(SAMPLE_SIZE, int(SAMPLE_SHARE * split_size))
    if step_limit and not steps:
        step_limit = min(step_limit, UNTRAINED_STEP_LIMIT)
        sample_size = UNTRAINED_SAMPLE_SIZE

    env = policy.make_env(split="validation", step_limit=step_limit)
    episodes = dict(zip(env.examples, play_policy(policy, env), strict=True))
    cut_examples = [
        example
        for example, episode in episodes.items()
        if episode["unfinished"] and episode["steps"] == step_limit
    ]
    # A cut episode's return is its worst case, which follows the size of its chart.
    cut_examples.sort(key=lambda example: episodes[example]["return"])
    episodes |= _estimate_cut_episodes(policy, env, cut_examples, sample_size)

    results = summarise(list(episodes.values()), family.metrics)
    names = ("return", "steps", "regret", "unfinished", *family.metrics.score_names)
    return {f"validation_{name}": results[name] for name in names} | {"validation_at": steps}


def _estimate_cut_episodes(
    policy: Policy, env: PackedEnv, examples: list[int], sample_size: int
) -> dict[int, dict[str, float]]:
    """Returns estimated metrics for each example, by stratified sampling.

    The sorted examples are split into `sample_size` strata, and the middle one of each is played to its end.
    The others of its stratum get its metrics, but still count as unfinished.
    """
    strata = []
    if examples:
        strata = [stratum.tolist() for stratum in np.array_split(examples, min(len(examples), sample_size))]
    sample = [stratum[len(stratum) // 2] for stratum in strata]
    finished = play_policy(policy, env.variant(step_limit=None), sample)
    estimates: dict[int, dict[str, float]] = {}
    for stratum, example, episode in zip(strata, sample, finished, strict=True):
        estimates |= dict.fromkeys(stratum, episode | {"unfinished": 1})
        estimates[example] = episode
    return estimates


@ray.remote(num_cpus=0, max_restarts=-1)  # It mostly idles, and must not wait for a CPU that runners hold.
class _Validator:
    """The actor that validates the weights that it is sent."""

    def __init__(
        self, model_settings: Settings, task: BaseTask, model_options: ModelOptions, episode_options: Options
    ) -> None:
        torch.set_num_threads(1)
        self.policy = Policy(model_from_config(model_settings), task, model_options, episode_options)

    def validate(self, weights: Weights, step_limit: int | None, steps: int) -> Results:
        load_weights(self.policy.model, weights)
        return validation_results(self.policy, step_limit, steps)


class BackgroundValidation:
    """Runs one validation at a time in another process, so that training never waits for it.

    Attributes:
        steps: The step count of the weights that were last sent.
    """

    def __init__(self, model_settings: Settings, policy: Policy) -> None:
        # Ray can restart the actor only while these are held.
        self._arguments = ray.put(model_settings), ray.put(policy.task)
        self._actor = _Validator.remote(*self._arguments, policy.model_options, policy.episode_options)  # type: ignore[attr-defined]
        self._pending: ObjectRef | None = None
        self.steps = 0

    @property
    def is_busy(self) -> bool:
        return self._pending is not None

    def start(self, policy: Policy, step_limit: int | None, steps: int) -> None:
        self._pending = self._actor.validate.remote(numpy_weights(policy.model), step_limit, steps)
        self.steps = steps

    def poll(self) -> Results | None:
        """Returns a finished validation's results, once. Returns None otherwise, or if the actor was lost."""
        if self._pending is None:
            return None
        ready, _ = ray.wait([self._pending], timeout=0)
        if not ready:
            return None
        self._pending = None
        try:
            return ray.get(ready[0])
        except ray.exceptions.RayActorError:
            return None

    def stop(self) -> None:
        ray.kill(self._actor)

"""A trained agent's results on a split, beside the baselines'."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import torch

from rllib_parse.core.options import Options, option
from rllib_parse.core.play import play
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.evaluation.records import Evaluation, evaluation_of
from rllib_parse.models.interface import RewardModel
from rllib_parse.models.policy import Policy
from rllib_parse.models.transfer import download, upload
from rllib_parse.utils.errors import InputError


class Scope(Options):
    per_sentence: bool = False
    sample: int | None = option(None, "How many sentences, drawn with a fixed seed.", ge=1)
    step_limit: int | None = option(None, "Where an episode is cut.", ge=1)


WHOLE = Scope()


def evaluate_policy(policy: Policy, split: str = "test", scope: Scope = WHOLE) -> Evaluation:
    """Greedy play of each sentence, once. The baselines always play to the end."""
    if scope.step_limit and not policy.task.family.bounds_cut_episodes:
        raise InputError(f"--step-limit does not apply to the {policy.task.family.name} environment")
    policy = replace(policy, task=policy.task.sampled(split, scope.sample))
    env = policy.make_env(split=split)
    episodes = play_policy(policy, env.variant(step_limit=scope.step_limit) if scope.step_limit else env)
    return evaluation_of(policy.task, env, split, policy.description, episodes, scope.per_sentence)


def play_policy(
    policy: Policy, env: PackedEnv, examples: Sequence[int] | None = None
) -> list[dict[str, float]]:
    """The metrics of one greedy episode for each example, with any learned reward included."""

    def amend(episodes: list[dict[str, float]]) -> None:
        if isinstance(policy.model, RewardModel):
            _add_appraisal(policy.model, env, episodes)

    return play(env, policy.player, examples, description="Playing the agent", amend=amend)


@torch.no_grad()
def _add_appraisal(model: RewardModel, env: PackedEnv, episodes: list[dict[str, float]]) -> None:
    trajectories = [env.trajectory(slot) for slot in range(len(episodes))]
    observations, inputs = env.replay(trajectories), env.reward_inputs([one.example for one in trajectories])
    appraisal = model.appraise(model.tensors(observations), upload(inputs, model.device))
    rewards, *tallies = download([appraisal.rewards, *appraisal.tallies.values()])
    for number, (first, stop) in enumerate(pairwise(observations.states.offsets)):
        episode, earned = episodes[number], float(rewards[first + 1 : stop].sum())
        episode |= {"return": episode["return"] + earned, "regret": episode["regret"] - earned}
        episode |= {name: float(own[number]) for name, own in zip(appraisal.tallies, tallies, strict=True)}

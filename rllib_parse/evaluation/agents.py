"""A trained agent's results on a split, beside the baselines'."""

from itertools import pairwise

import torch

from rllib_parse.core.play import BATCH, play
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.evaluation.records import Evaluation, evaluation_of
from rllib_parse.models.interface import RewardModel
from rllib_parse.models.policy import Policy
from rllib_parse.models.transfer import download, upload
from rllib_parse.utils.progress import tracked


def evaluate_policy(policy: Policy, split: str = "test", per_sentence: bool = False) -> Evaluation:
    """Greedy play of each sentence, once, to its end."""
    env = policy.make_env(split=split)
    return evaluation_of(policy.task, env, split, policy.description, play_policy(policy, env), per_sentence)


def play_policy(policy: Policy, env: PackedEnv) -> list[dict[str, float]]:
    """The metrics of one greedy episode for each example of the split, with any learned reward included."""
    episodes = []
    for first in tracked(range(0, len(env.examples), BATCH), "Playing the agent"):
        played = play(env, policy.player, env.examples[first : first + BATCH])
        if isinstance(policy.model, RewardModel):
            _add_appraisal(policy.model, env, played)
        episodes += played
    return episodes


@torch.no_grad()
def _add_appraisal(model: RewardModel, env: PackedEnv, episodes: list[dict[str, float]]) -> None:
    """The episodes still stand in the first slots."""
    trajectories = [env.trajectory(slot) for slot in range(len(episodes))]
    observations, inputs = env.replay(trajectories), env.reward_inputs([one.example for one in trajectories])
    appraisal = model.appraise(model.tensors(observations), upload(inputs, model.device))
    rewards, *tallies = download([appraisal.rewards, *appraisal.tallies.values()])
    for number, (first, stop) in enumerate(pairwise(observations.states.offsets)):
        episode, earned = episodes[number], float(rewards[first + 1 : stop].sum())
        episode |= {"return": episode["return"] + earned, "regret": episode["regret"] - earned}
        episode |= {name: float(own[number]) for name, own in zip(appraisal.tallies, tallies, strict=True)}

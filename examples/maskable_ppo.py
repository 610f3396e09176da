"""Trains sb3-contrib's MaskablePPO on the paper track, and scores it as our own agents are scored.

pip install sb3-contrib
python examples/maskable_ppo.py --out maskable-ppo.json
"""

import argparse
import time
from functools import partial

import gymnasium as gym
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableMultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import Tensor, nn

import rllib_parse

WIDTH = 8  # The features of one candidate.


class WithMasks(gym.Wrapper):
    """MaskablePPO asks the environment for its mask."""

    def reset(self, **keywords):
        self.observation, info = super().reset(**keywords)
        return self.observation, info

    def step(self, action):
        self.observation, *rest = super().step(action)
        return self.observation, *rest

    def action_masks(self):
        return self.observation["action_mask"] > 0


class Candidates(BaseFeaturesExtractor):
    """An action's number means nothing by itself, so each is described by the edge that it would add."""

    def __init__(self, space: gym.spaces.Dict) -> None:
        super().__init__(space, WIDTH * space["action_mask"].shape[0])
        values = int(space["candidates"].high.max()) + 2
        self.tables = nn.Embedding(values * 6, 32)
        self.register_buffer("firsts", 1 + values * torch.arange(6))
        self.output = nn.Linear(32, WIDTH)

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        mask = observation["action_mask"] > 0
        start, end, _, rule, dot = observation["candidates"][mask][:, :5].long().unbind(1)
        read, has_ended = (
            observation[name].long().expand(mask.shape)[mask] for name in ("word_count", "end_seen")
        )
        facts = torch.stack([start.clamp(max=1), (read - end).clamp(0, 3), rule, dot, read, has_ended], 1)
        features = torch.zeros(*mask.shape, WIDTH, device=mask.device)
        features[mask] = self.output(self.tables(facts + self.firsts).sum(1).relu())
        return features.flatten(1)


class CandidatePolicy(MaskableMultiInputActorCriticPolicy):
    def _build(self, schedule) -> None:
        """One scorer serves all the candidates, in place of a weight for each action's number."""
        super()._build(schedule)
        self.action_net = nn.Sequential(nn.Unflatten(1, (-1, WIDTH)), nn.Linear(WIDTH, 1), nn.Flatten())
        self.optimizer = self.optimizer_class(self.parameters(), lr=schedule(1), **self.optimizer_kwargs)


def train_and_test(seed: int, steps: int, **task: object) -> tuple[dict, dict]:
    """`task` changes the keywords of the track's environment."""
    env = DummyVecEnv([lambda: WithMasks(gym.make("rllib_parse/Paper-v0", step_limit=128, **task))] * 16)
    network = {"features_extractor_class": Candidates, "net_arch": {"pi": [], "vf": [32]}}
    settings = {"n_steps": 50, "batch_size": 200, "n_epochs": 2, "gamma": 0.5, "learning_rate": 0.005}
    model = MaskablePPO(CandidatePolicy, env, policy_kwargs=network, seed=seed, device="cpu", **settings)
    started = time.perf_counter()
    model.learn(steps)
    training = {"seed": seed, "steps": model.num_timesteps, "seconds": time.perf_counter() - started}

    def act(observation: dict) -> int:
        return model.predict(observation, action_masks=observation["action_mask"] > 0, deterministic=True)[0]

    return rllib_parse.evaluate(act, track="paper", **task), training


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--height", type=int, default=4)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--out", default="maskable-ppo.json")
    given = parser.parse_args()
    run = partial(train_and_test, steps=given.steps, height=given.height)
    results, training = zip(*(run(seed, fold=seed) for seed in range(5)), strict=True)
    rllib_parse.write_result(given.out, "MaskablePPO", results, training, taught=False, cues=False)
    print("Regret by fold:", *(f"{one['regret']:.2f}" for one in results))

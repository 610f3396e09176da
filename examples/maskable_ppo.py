"""Trains sb3-contrib's MaskablePPO on the paper track, and scores it as our own agents are scored.

pip install sb3-contrib
python examples/maskable_ppo.py --out maskable-ppo.json
"""

import argparse
import time

import gymnasium as gym
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableMultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import Tensor, nn

import rllib_parse

FOLDS = 5
NUM_ENVS = 16
FACTS = 6  # The number of integers that describe a candidate.
WIDTH = 8  # The number of learned features of a candidate.


class ActionMaskWrapper(gym.Wrapper):
    """Adds the method `action_masks`, through which MaskablePPO asks for the licensed actions."""

    def reset(self, **keywords):
        self.observation, info = super().reset(**keywords)
        return self.observation, info

    def step(self, action):
        self.observation, *rest = super().step(action)
        return self.observation, *rest

    def action_masks(self):
        return self.observation["action_mask"] > 0


class CandidateFeatures(BaseFeaturesExtractor):
    """Describes each action by the edge that it would add, since its index means nothing by itself."""

    def __init__(self, space: gym.spaces.Dict) -> None:
        super().__init__(space, WIDTH * space["action_mask"].shape[0])
        # The facts share one table, in which each has a range of rows. The lowest value of a fact is -1.
        rows_per_fact = int(space["candidates"].high.max()) + 2
        self.embedding = nn.Embedding(rows_per_fact * FACTS, 32)
        self.register_buffer("offsets", 1 + rows_per_fact * torch.arange(FACTS))
        self.output = nn.Linear(32, WIDTH)

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        """Returns [states, actions * WIDTH], with zeros for the actions that are not licensed."""
        mask = observation["action_mask"] > 0
        # From here on, each tensor has a row for each licensed candidate.
        start, end, _, rule, dot = observation["candidates"][mask][:, :5].long().unbind(1)
        words_read = observation["word_count"].long().expand(mask.shape)[mask]
        end_seen = observation["end_seen"].long().expand(mask.shape)[mask]
        starts_later = start.clamp(max=1)  # 0 for an edge that starts at the first word.
        words_after = (words_read - end).clamp(0, 3)
        facts = torch.stack([starts_later, words_after, rule, dot, words_read, end_seen], 1)

        features = torch.zeros(*mask.shape, WIDTH, device=mask.device)
        features[mask] = self.output(self.embedding(facts + self.offsets).sum(1).relu())
        return features.flatten(1)


class CandidatePolicy(MaskableMultiInputActorCriticPolicy):
    """A policy with one scorer for all the candidates, in place of separate weights for each action."""

    def _build(self, schedule) -> None:
        super()._build(schedule)
        self.action_net = nn.Sequential(nn.Unflatten(1, (-1, WIDTH)), nn.Linear(WIDTH, 1), nn.Flatten())
        # The optimiser must be built again, to include the new layer.
        self.optimizer = self.optimizer_class(self.parameters(), lr=schedule(1), **self.optimizer_kwargs)


def train_and_test(seed: int, steps: int, **task: object) -> tuple[dict, dict]:
    """Trains an agent, and returns its test results and a record of its training.

    `task` overrides keywords of the track's environment, such as `height` and `fold`.
    """

    def make_env() -> gym.Env:
        return ActionMaskWrapper(gym.make("rllib_parse/Paper-v0", step_limit=128, **task))

    model = MaskablePPO(
        CandidatePolicy,
        DummyVecEnv([make_env] * NUM_ENVS),
        policy_kwargs={"features_extractor_class": CandidateFeatures, "net_arch": {"pi": [], "vf": [32]}},
        n_steps=50,
        batch_size=200,
        n_epochs=2,
        gamma=0.5,
        learning_rate=0.005,
        seed=seed,
        device="cpu",
    )
    started = time.perf_counter()
    model.learn(steps)
    training = {"seed": seed, "steps": model.num_timesteps, "seconds": time.perf_counter() - started}

    def act(observation: dict) -> int:
        action, _ = model.predict(
            observation, action_masks=observation["action_mask"] > 0, deterministic=True
        )
        return action

    return rllib_parse.evaluate(act, track="paper", division="raw", **task), training


def main() -> None:
    """Trains an agent on each of the track's folds, and writes one result file for them all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--height", type=int, default=4)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--out", default="maskable-ppo.json")
    args = parser.parse_args()

    runs = [
        train_and_test(seed=fold, steps=args.steps, height=args.height, fold=fold) for fold in range(FOLDS)
    ]
    results, training = zip(*runs, strict=True)
    rllib_parse.write_result(args.out, "MaskablePPO", results, training, taught=False, cues=False)
    print("Regret by fold:", *(f"{result['regret']:.2f}" for result in results))


if __name__ == "__main__":
    main()

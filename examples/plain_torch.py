"""A policy gradient in plain torch, on the packed environment of the paper track. It needs no Ray.

python examples/plain_torch.py --out plain-torch.json
"""

import argparse
import time

import numpy as np
import torch
from torch import Tensor, nn

import rllib_parse
from rllib_parse import Packed

SLOTS, WIDTH, VALUES = 100, 32, 4096


class Scorer(nn.Module):
    """Scores each candidate from its rule, its dot, and where its edge stands among the words read."""

    def __init__(self) -> None:
        super().__init__()
        self.tables, self.output = nn.EmbeddingBag(6 * VALUES, WIDTH, mode="sum"), nn.Linear(WIDTH, 1)
        nn.init.normal_(self.tables.weight, std=0.1)

    def forward(self, batch: Packed[np.ndarray]) -> Tensor:
        """[states, the most candidates], with -inf where a state has fewer."""
        rows, state = batch.candidates, batch.candidates.group
        read, has_ended = batch.states["words"][state], batch.states["end_seen"][state]
        facts = [rows["start"].clip(max=1), (read - rows["end"]).clip(0, 3), rows["rule"], rows["dot"]]
        index = np.stack([*facts, read, has_ended], 1) + 1 + VALUES * np.arange(6)
        scores = torch.full((len(batch.states), rows.sizes.max()), -torch.inf)
        choice = np.arange(len(rows)) - rows.offsets[state]
        scores[state, choice] = self.output(self.tables(torch.from_numpy(index)).relu())[:, 0]
        return scores


def train_and_test(seed: int, steps: int, **task: object) -> tuple[dict, dict]:
    """`task` changes the keywords of the track's environment."""
    torch.manual_seed(seed)
    env = rllib_parse.make_packed("rllib_parse/Paper-v0", step_limit=128, **task)
    model, rng, slots = Scorer(), np.random.default_rng(seed), np.arange(SLOTS)
    optimiser, started, ended = (
        torch.optim.Adam(model.parameters(), 0.01, fused=True),
        time.perf_counter(),
        slots,
    )
    for _ in range(steps // SLOTS):
        for slot in ended.tolist():
            env.reset(slot, int(rng.choice(env.examples)))
        policy = torch.distributions.Categorical(logits=model(env.observe(slots)))
        choices = policy.sample()
        rewards, statuses = env.step(slots, choices.numpy())
        ended = np.flatnonzero(statuses)
        # On this track a step's own reward says whether it was wasted, so no return is needed.
        advantages = torch.from_numpy(rewards.clip(max=0) - rewards.clip(max=0).mean())
        optimiser.zero_grad()
        (-(advantages * policy.log_prob(choices)).mean() - 0.01 * policy.entropy().mean()).backward()
        optimiser.step()
    training = {"seed": seed, "steps": steps // SLOTS * SLOTS, "seconds": time.perf_counter() - started}

    @torch.no_grad()
    def act(batch: Packed[np.ndarray]) -> np.ndarray:
        return model(batch).argmax(1).numpy()

    return rllib_parse.evaluate(act, track="paper", observations="packed", **task), training


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--height", type=int, default=4)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--out", default="plain-torch.json")
    given = parser.parse_args()
    runs = [train_and_test(seed, given.steps, height=given.height, fold=seed) for seed in range(5)]
    results, training = zip(*runs, strict=True)
    rllib_parse.write_result(given.out, "plain torch", results, training, taught=False, cues=False)
    print("Regret by fold:", *(f"{one['regret']:.2f}" for one in results))

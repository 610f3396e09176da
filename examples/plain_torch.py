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

FOLDS = 5
SLOTS = 100  # The number of episodes that are played at once.
HIDDEN_SIZE = 32
FACTS = 6  # The number of integers that describe a candidate.
ROWS_PER_FACT = 4096  # The facts share one embedding table, in which each has this many rows.
ENTROPY_COEFF = 0.01


class Scorer(nn.Module):
    """Scores each candidate from its rule, its dot, and where its edge stands among the words read."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.EmbeddingBag(FACTS * ROWS_PER_FACT, HIDDEN_SIZE, mode="sum")
        self.output = nn.Linear(HIDDEN_SIZE, 1)
        nn.init.normal_(self.embedding.weight, std=0.1)

    def forward(self, batch: Packed[np.ndarray]) -> Tensor:
        """Returns the logits [states, most candidates], with -inf where a state has fewer candidates."""
        # A packed batch has no padding: the candidates of all its states are the rows of one table.
        candidates = batch.candidates
        state = candidates.group  # The index of each candidate's state.
        words_read = batch.states["words"][state]
        end_seen = batch.states["end_seen"][state]
        starts_later = candidates["start"].clip(max=1)  # 0 for an edge that starts at the first word.
        words_after = (words_read - candidates["end"]).clip(0, 3)
        facts = [starts_later, words_after, candidates["rule"], candidates["dot"], words_read, end_seen]
        indices = np.stack(facts, 1) + 1 + ROWS_PER_FACT * np.arange(FACTS)  # A fact may be -1.
        scores = self.output(self.embedding(torch.from_numpy(indices)).relu())[:, 0]

        logits = torch.full((len(batch.states), candidates.sizes.max()), -torch.inf)
        choice = np.arange(len(candidates)) - candidates.offsets[state]  # Its position within its state.
        logits[state, choice] = scores
        return logits


def train_and_test(seed: int, steps: int, **task: object) -> tuple[dict, dict]:
    """Trains an agent, and returns its test results and a record of its training.

    `task` overrides keywords of the track's environment, such as `height` and `fold`.
    """
    torch.manual_seed(seed)
    env = rllib_parse.make_packed("rllib_parse/Paper-v0", step_limit=128, **task)
    model = Scorer()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, fused=True)
    rng = np.random.default_rng(seed)
    slots = np.arange(SLOTS)
    slots_to_reset = slots

    started = time.perf_counter()
    for _ in range(steps // SLOTS):
        for slot in slots_to_reset.tolist():
            env.reset(slot, int(rng.choice(env.examples)))
        policy = torch.distributions.Categorical(logits=model(env.observe(slots)))
        choices = policy.sample()
        rewards, statuses = env.step(slots, choices.numpy())
        slots_to_reset = np.flatnonzero(statuses)  # The status of a running episode is 0.

        # On this track a step's own reward says whether it was wasted, so no return is needed.
        penalties = rewards.clip(max=0)
        advantages = torch.from_numpy(penalties - penalties.mean())
        loss = -(advantages * policy.log_prob(choices)).mean() - ENTROPY_COEFF * policy.entropy().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    training = {"seed": seed, "steps": steps // SLOTS * SLOTS, "seconds": time.perf_counter() - started}

    @torch.no_grad()
    def act(batch: Packed[np.ndarray]) -> np.ndarray:
        return model(batch).argmax(1).numpy()

    return rllib_parse.evaluate(act, track="paper", division="raw", observations="packed", **task), training


def main() -> None:
    """Trains an agent on each of the track's folds, and writes one result file for them all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--height", type=int, default=4)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--out", default="plain-torch.json")
    args = parser.parse_args()

    runs = [
        train_and_test(seed=fold, steps=args.steps, height=args.height, fold=fold) for fold in range(FOLDS)
    ]
    results, training = zip(*runs, strict=True)
    rllib_parse.write_result(args.out, "plain torch", results, training, taught=False, cues=False)
    print("Regret by fold:", *(f"{result['regret']:.2f}" for result in results))


if __name__ == "__main__":
    main()

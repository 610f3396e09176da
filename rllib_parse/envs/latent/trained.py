"""What a trained run gives to others: its trees, and its classifier's reward."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np
import torch

from rllib_parse.core.play import BATCH, play_out
from rllib_parse.core.protocol import OWN_SENTENCE, Status
from rllib_parse.envs.latent import trees
from rllib_parse.envs.latent.example import LabelledText
from rllib_parse.envs.latent.model import TreeModel
from rllib_parse.envs.latent.packed import PackedLatentEnv, Text
from rllib_parse.envs.latent.task import LatentTask
from rllib_parse.nn.policy import Policy, load_policy
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.progress import tracked


def open_run(run: StrPath) -> Policy:
    if not isinstance((policy := load_policy(Path(run).expanduser())).task, LatentTask):
        raise InputError(f"{run} is a run of the {policy.task.family.name} environment, and not of latent")
    return policy


def parsed(policy: Policy, texts: Sequence[str]) -> Iterator[np.ndarray]:
    """The joins of each text alone. A parser's choices in one text of a pair never depend on the other."""
    task = cast(LatentTask, policy.task)
    env = PackedLatentEnv(LatentTask(replace(task.grammar, has_pairs=False)))
    for first in tracked(range(0, len(texts), BATCH), "Parsing"):
        batch = texts[first : first + BATCH]
        for slot, text in enumerate(batch):
            env.reset_to_sentence(slot, text)
        play_out(env, np.arange(len(batch)), policy.player(env))
        yield from map(env.joins, range(len(batch)))


def _texts(examples: Sequence[LabelledText]) -> list[str]:
    return [text for one in examples for text in (one.text, one.second) if text]


def with_trees_from(run: StrPath, examples: Sequence[LabelledText]) -> list[LabelledText]:
    texts = list(dict.fromkeys(_texts(examples)))
    found = zip(texts, parsed(open_run(run), texts), strict=True)
    actions = {"": "", **{text: trees.actions_of(joins, len(joins) + 1) for text, joins in found}}
    return [one._replace(tree=actions[one.text] + actions[one.second]) for one in examples]


def agreement(a: Sequence[Path], b: Sequence[Path]) -> dict[str, float]:
    """The mean F1 between two runs' trees, on the first run's test texts, or else its validation ones."""
    policies = {run: open_run(run) for run in (*a, *b)}
    task = cast(LatentTask, policies[a[0]].task)
    split = "test" if task.split_sizes()["test"] else "validation"
    texts = _texts([task.examples[index] for index in task.indices(split)])
    spans = {
        run: {
            (number, *span)
            for number, joins in enumerate(parsed(policy, texts))
            for span in trees.inner_spans(joins, len(joins) + 1, len(joins) + 1)
        }
        for run, policy in policies.items()
    }
    pairs = {"within_a": combinations(a, 2), "within_b": combinations(b, 2), "between": product(a, b)}
    scores = {
        name: [len(spans[one] & spans[other]) / len(spans[one]) for one, other in own if spans[one]]
        for name, own in pairs.items()
    }
    return {name: fmean(own) for name, own in scores.items() if own}


class ClassifiedEnv(PackedLatentEnv):
    """A run's task, in which an episode's last step earns the reward of that run's classifier."""

    def __init__(self, run: StrPath, task: LatentTask | None = None, **keywords: Any) -> None:
        policy = open_run(run)
        if "corpus" in keywords:
            raise InputError("with run=, the task is the run's own: leave out corpus=")
        super().__init__(
            cast(LatentTask, replace(task or policy.task, grammar=policy.task.grammar)), **keywords
        )
        self.arguments["run"], self.model = run, cast(TreeModel, policy.model)
        self._earned: dict[int, float] = {}

    def _start(self, slot: int, example: int, prepared: Text) -> None:
        self._earned.pop(slot, None)
        super()._start(slot, example, prepared)

    @torch.no_grad()
    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards, statuses = super().step(slots, choices)
        for place in np.flatnonzero(statuses == Status.PARSED).tolist():
            slot = int(slots[place])
            if slot not in self._earned and (example := self._playing[slot][0]) != OWN_SENTENCE:
                found = self.model.classify(self.model.tensors(self.observe(slots[place : place + 1])))
                rewards[place] = self._earned[slot] = found[
                    0, self.reward_inputs([example])["labels"][0]
                ].item()
        return rewards, statuses

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        found = super().metrics(slot, detailed)
        return found | {"return": found["return"] + self._earned.get(slot, 0)}

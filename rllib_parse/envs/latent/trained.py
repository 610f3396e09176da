"""Uses of a trained latent-tree run: parsing other texts, comparing trees, and rewarding another agent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from statistics import fmean
from typing import cast

import numpy as np
import torch

from rllib_parse.core.play import BATCH, play_out
from rllib_parse.core.protocol import USER_SENTENCE, Status
from rllib_parse.envs.latent import trees
from rllib_parse.envs.latent.example import LabelledText
from rllib_parse.envs.latent.model import TreeModel
from rllib_parse.envs.latent.packed import PackedLatentEnv, Text
from rllib_parse.envs.latent.task import LatentTask
from rllib_parse.nn.policy import Policy, load_policy
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.progress import tracked


def _load_latent_policy(run: StrPath) -> Policy:
    policy = load_policy(Path(run).expanduser())
    if not isinstance(policy.task, LatentTask):
        raise InputError(f"{run} is a run of the {policy.task.family.name} environment, and not of latent")
    return policy


def _parse_texts(policy: Policy, texts: Sequence[str]) -> Iterator[np.ndarray]:
    """Yields the joins of each text.

    It serves for pairs too, since a parser's choices in one text of a pair never depend on the other text.
    """
    task = cast(LatentTask, policy.task)
    env = PackedLatentEnv(LatentTask(replace(task.grammar, has_pairs=False)))
    for first in tracked(range(0, len(texts), BATCH), "Parsing"):
        batch = texts[first : first + BATCH]
        for slot, text in enumerate(batch):
            env.reset_to_sentence(slot, text)
        play_out(env, np.arange(len(batch)), policy.player(env))
        yield from map(env.joins, range(len(batch)))


def _single_texts(examples: Sequence[LabelledText]) -> list[str]:
    return [text for example in examples for text in (example.text, example.second) if text]


def with_trees_from(run: StrPath, examples: Sequence[LabelledText]) -> list[LabelledText]:
    """Returns the examples with their trees replaced by those that the run's parser builds."""
    texts = list(dict.fromkeys(_single_texts(examples)))
    actions = {"": ""}  # For the missing second text of an example that is not a pair.
    for text, joins in zip(texts, _parse_texts(_load_latent_policy(run), texts), strict=True):
        actions[text] = trees.joins_to_actions(joins, len(joins) + 1)
    return [example._replace(tree=actions[example.text] + actions[example.second]) for example in examples]


def agreement(a: Sequence[Path], b: Sequence[Path]) -> dict[str, float]:
    """Returns the mean F1 between the trees of pairs of runs: within group `a`, within `b`, and between them.

    The texts are the first run's test split or, if that is empty, its validation split.
    """
    policies = {run: _load_latent_policy(run) for run in (*a, *b)}
    task = cast(LatentTask, policies[a[0]].task)
    split = "test" if task.split_sizes()["test"] else "validation"
    texts = _single_texts([task.examples[index] for index in task.indices(split)])
    spans = {run: _predicted_spans(policy, texts) for run, policy in policies.items()}
    run_pairs = {"within_a": combinations(a, 2), "within_b": combinations(b, 2), "between": product(a, b)}
    mean_f1 = {}
    for name, pairs in run_pairs.items():
        scores = [len(spans[run] & spans[other]) / len(spans[run]) for run, other in pairs if spans[run]]
        if scores:
            mean_f1[name] = fmean(scores)
    return mean_f1


def _predicted_spans(policy: Policy, texts: Sequence[str]) -> set[tuple[int, int, int]]:
    """Returns (text index, start, stop) for each phrase that the policy builds below a root."""
    spans = set()
    for index, joins in enumerate(_parse_texts(policy, texts)):
        length = len(joins) + 1
        spans |= {(index, start, stop) for start, stop in trees.inner_spans(joins, length, length)}
    return spans


class ClassifierRewardEnv(PackedLatentEnv):
    """The environment of a run's task, with that run's frozen classifier as the reward.

    The last step of an episode earns the log-probability that the classifier gives to the correct label.
    """

    def __init__(self, run: StrPath, task: LatentTask | None = None, **keywords: object) -> None:
        policy = _load_latent_policy(run)
        if "corpus" in keywords:
            raise InputError("with run=, the task is the run's own: leave out corpus=")
        task = cast(LatentTask, replace(task or policy.task, grammar=policy.task.grammar))
        super().__init__(task, **keywords)
        self.arguments["run"] = run
        self.model = cast(TreeModel, policy.model)
        self._final_rewards: dict[int, float] = {}  # By slot, for the episodes that have been rewarded.

    def _start(self, slot: int, example: int, prepared: Text) -> None:
        self._final_rewards.pop(slot, None)
        super()._start(slot, example, prepared)

    @torch.no_grad()
    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards, statuses = super().step(slots, choices)
        for index in np.flatnonzero(statuses == Status.PARSED).tolist():
            slot = int(slots[index])
            if slot in self._final_rewards:
                continue
            example = self._playing[slot][0]
            if example != USER_SENTENCE:  # A user's sentence has no label.
                log_probs = self.model.classify(self.model.tensors(self.observe(slots[index : index + 1])))
                label = self.reward_inputs([example])["labels"][0]
                rewards[index] = self._final_rewards[slot] = log_probs[0, label].item()
        return rewards, statuses

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        metrics = super().metrics(slot, detailed)
        return metrics | {"return": metrics["return"] + self._final_rewards.get(slot, 0)}

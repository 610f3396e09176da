"""A parser that acts, with the classifier that rewards it (Yogatama et al., 2017)."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.core.packed import Packed
from rllib_parse.envs.latent.classifier import Classifier
from rllib_parse.envs.latent.options import LEARNED_TREES, TAUGHT_TREES, LatentModelOptions
from rllib_parse.envs.latent.parsers import FixedParser, LinearParser, Parser, VectorParser
from rllib_parse.envs.latent.task import Vocabulary
from rllib_parse.nn.interface import Appraisal, Batch, Memory, RewardModel, Scores
from rllib_parse.utils.errors import InputError


class TreeModel(RewardModel):
    reads, policy_weights = Vocabulary, ("parser.", "updates")
    make_parser: Callable[[Vocabulary, int], Parser] = VectorParser
    word_vectors: Tensor
    updates: Tensor

    def __init__(self, vocabulary: Vocabulary, options: LatentModelOptions) -> None:
        super().__init__()
        self.options, size = options, options.hidden_size
        if options.trees in TAUGHT_TREES and not vocabulary.has_trees:
            raise InputError(
                f"--trees {options.trees} needs trees, and this corpus has none. Train a parser with "
                "`train best --env latent --corpus sst --trees supervised --out RUN`, and add "
                "--trees-from RUN"
            )
        if len(vocabulary.labels) < 2:
            raise InputError("the train split needs at least two different labels")
        self.register_buffer("word_vectors", torch.zeros(len(vocabulary.words), size))
        self.register_buffer("updates", torch.zeros(()))
        is_learned = options.trees in LEARNED_TREES
        self.parser = self.make_parser(vocabulary, size) if is_learned else FixedParser(options.trees)
        self.classifier = Classifier(vocabulary, options)

    def _imitates(self) -> Tensor:
        """1 or 0, as a tensor, so that a GPU is not waited for."""
        last = torch.inf if self.options.trees == "supervised" else self.options.imitation_updates
        return (self.updates < last).float()

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        found = self.parser(batch.states.values, self.word_vectors)
        if self.options.trees in TAUGHT_TREES:  # While it imitates, the reward teaches it nothing.
            found = found.lerp(found.detach(), self._imitates())
        scores = found[:, 0].index_select(0, batch.candidates.group) * batch.candidates["action"]
        return Scores(scores, found[:, 1] if values else None)

    def infer(
        self, observations: Packed[np.ndarray], memory: Memory | None = None, values: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        if values or not self.word_vectors.is_cpu:
            return super().infer(observations, memory, values)
        logits, candidates = (
            self.parser.logits(observations.states.values, self.word_vectors),
            observations.candidates,
        )
        return np.multiply(logits.repeat(candidates.sizes), candidates["action"], dtype=np.float32), None

    def classify(self, batch: Batch) -> Tensor:
        """[ended episodes, labels]: log-probabilities."""
        return self.classifier(batch, self.word_vectors)

    def appraise(self, batch: Batch, inputs: Mapping[str, Tensor]) -> Appraisal:
        """The reward is the right label's log-probability, at an episode's last step."""
        ended, labels = self.classifier.prepared(batch), inputs["labels"]
        rewards, right = (self.updates.new_zeros(size) for size in (len(batch.states), len(labels)))
        loss = 0 * self.classifier.output.bias.sum()  # A fixed parser has no gradient of its own.
        if len(ended["episodes"]):
            found, wanted = self.classify(batch), labels[ended["episodes"]]
            earned = found.gather(1, wanted[:, None])[:, 0]
            rewards.index_copy_(0, ended["states"], earned.detach())
            right.index_copy_(0, ended["episodes"], (found.argmax(1) == wanted).float())
            loss = -earned.mean()
        if self.training and self.options.trees in TAUGHT_TREES:
            loss = loss + self._imitates() * self._imitation_loss(batch, inputs["reach"])
            self.updates += 1
        return Appraisal(rewards, loss, {"right_labels": right, "labelled": torch.ones_like(right)})

    def _imitation_loss(self, batch: Batch, reach: Tensor) -> Tensor:
        """Reduce loses no given phrase, unless one starts where the top item does and goes further."""
        states, words = batch.states, batch.sequences["words"]
        top = words.offsets[states.group] + states["read"] - states["s0_size"].clamp(min=1)
        stops = reach[top.clamp(min=0)]
        is_taught = ((batch.candidates.sizes > 1) & (stops > 0)).float()
        logits, wanted = (
            self.parser(states.values, self.word_vectors)[:, 0],
            (stops <= states["read"]).float(),
        )
        total = functional.binary_cross_entropy_with_logits(logits, wanted, is_taught, reduction="sum")
        return total / is_taught.sum().clamp(min=1)


class LinearTreeModel(TreeModel):
    make_parser = LinearParser

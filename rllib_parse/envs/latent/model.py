"""The latent-tree model: a shift-reduce policy and the classifier that rewards it (Yogatama et al., 2017)."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.core.packed import Packed
from rllib_parse.envs.latent.classifier import Classifier
from rllib_parse.envs.latent.options import LEARNED_TREES, SUPERVISED_TREES, LatentModelOptions
from rllib_parse.envs.latent.parsers import FixedParser, LinearParser, MLPParser, Parser
from rllib_parse.envs.latent.task import Vocabulary
from rllib_parse.nn.interface import Appraisal, Batch, Memory, RewardModel, Scores
from rllib_parse.utils.errors import InputError


class TreeModel(RewardModel):
    """A parser and a TreeLSTM classifier that are trained together.

    The classifier learns from the labels, and the parser learns by RL from the classifier's log-likelihood.
    In the supervised modes, the parser imitates gold trees instead: always, or for its first updates.
    """

    reads = Vocabulary
    policy_weights = ("parser.", "updates")
    make_parser: Callable[[Vocabulary, int], Parser] = MLPParser
    word_vectors: Tensor  # Fixed pretrained vectors, or zeros.
    updates: Tensor  # The number of training batches so far. Only the supervised modes count them.

    def __init__(self, vocabulary: Vocabulary, options: LatentModelOptions) -> None:
        super().__init__()
        self.options = options
        size = options.hidden_size
        if options.trees in SUPERVISED_TREES and not vocabulary.has_trees:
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

    def _is_imitating(self) -> Tensor:
        """Returns 1 during imitation and 0 after it, as a tensor, to avoid synchronising with a GPU."""
        imitation_updates = (
            torch.inf if self.options.trees == "supervised" else self.options.imitation_updates
        )
        return (self.updates < imitation_updates).float()

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        """Scores the legal actions. Shift (action 0) scores 0, and reduce (action 1) scores the logit."""
        outputs = self.parser(batch.states.values, self.word_vectors)
        if self.options.trees in SUPERVISED_TREES:  # Block the RL gradient during imitation.
            outputs = outputs.lerp(outputs.detach(), self._is_imitating())
        scores = outputs[:, 0].index_select(0, batch.candidates.group) * batch.candidates["action"]
        return Scores(scores, outputs[:, 1] if values else None)

    def infer(
        self, observations: Packed[np.ndarray], memory: Memory | None = None, values: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Scores the legal actions for acting, in NumPy if the model is on a CPU and no values are needed."""
        if values or not self.word_vectors.is_cpu:
            return super().infer(observations, memory, values)
        logits = self.parser.logits(observations.states.values, self.word_vectors)
        candidates = observations.candidates
        return np.multiply(logits.repeat(candidates.sizes), candidates["action"], dtype=np.float32), None

    def classify(self, batch: Batch) -> Tensor:
        """Returns the log-probabilities of the labels, [finished episodes, labels]."""
        return self.classifier(batch, self.word_vectors)

    def appraise(self, batch: Batch, inputs: Mapping[str, Tensor]) -> Appraisal:
        """Returns the rewards, the supervised loss and the counts behind accuracy.

        The final state of an episode is rewarded with the log-probability of the correct label.
        """
        finished = self.classifier.prepared(batch)
        labels = inputs["labels"]
        rewards = self.updates.new_zeros(len(batch.states))
        is_correct = self.updates.new_zeros(len(labels))
        loss = 0 * self.classifier.output.bias.sum()  # With a fixed parser, nothing else may have a gradient.
        if len(finished["episodes"]):
            log_probs = self.classify(batch)
            targets = labels[finished["episodes"]]
            log_likelihoods = log_probs.gather(1, targets[:, None])[:, 0]
            rewards.index_copy_(0, finished["states"], log_likelihoods.detach())
            is_correct.index_copy_(0, finished["episodes"], (log_probs.argmax(1) == targets).float())
            loss = -log_likelihoods.mean()
        if self.training and self.options.trees in SUPERVISED_TREES:
            loss = loss + self._is_imitating() * self._imitation_loss(batch, inputs["reach"])
            self.updates += 1
        return Appraisal(rewards, loss, {"right_labels": is_correct, "labelled": torch.ones_like(is_correct)})

    def _imitation_loss(self, batch: Batch, reach: Tensor) -> Tensor:
        """Returns the cross-entropy against a dynamic oracle, over the states that have two legal actions.

        The oracle reduces, unless a gold phrase starts where the stack's top does and ends later. `reach`
        [words] is the stop of the longest gold phrase that starts at each word, or 0 with no gold tree.
        """
        states, words = batch.states, batch.sequences["words"]
        top_start = words.offsets[states.group] + states["read"] - states["s0_size"].clamp(min=1)
        gold_stops = reach[top_start.clamp(min=0)]
        mask = ((batch.candidates.sizes > 1) & (gold_stops > 0)).float()
        logits = self.parser(states.values, self.word_vectors)[:, 0]
        should_reduce = (gold_stops <= states["read"]).float()
        total = functional.binary_cross_entropy_with_logits(logits, should_reduce, mask, reduction="sum")
        return total / mask.sum().clamp(min=1)


class LinearTreeModel(TreeModel):
    """A `TreeModel` with a linear parser, for small vocabularies such as that of ListOps."""

    make_parser = LinearParser

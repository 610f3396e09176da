"""A family with a learned reward, and no oracle: pick the one word that lets a classifier tell the label."""

from typing import ClassVar, NamedTuple

import numpy as np
import torch

from rllib_parse import (
    Appraisal,
    BaseTask,
    Columns,
    Metrics,
    PlainEnv,
    PlainFamily,
    RewardModel,
    Score,
    Scores,
    View,
    percentage,
)
from rllib_parse.core.splits import split_of

LABELS, WORDS = 4, 40  # The first words give the label away, and the others say nothing.


class Labelled(NamedTuple):
    words: tuple[str, ...]
    label: int
    split: str
    source: str


class KeywordTask(BaseTask):
    example_class = Labelled


class KeywordEnv(PlainEnv):
    task_class = KeywordTask
    columns = Columns(("picked",), ("word",), {"words": ("word",)})

    def view(self, example, choices):
        words = [[int(word)] for word in example.words]
        return (
            View(words[choices[0]], [], {"words": words})
            if choices
            else View([WORDS], words, {"words": words})
        )

    def reward(self, example, choices):
        return 0

    def reward_inputs(self, examples):
        return {"labels": np.array([self.prepared(example).label for example in examples])}


class Picker(RewardModel):
    def __init__(self, grammar, options):
        super().__init__()
        self.scores, self.value = torch.nn.Parameter(torch.zeros(WORDS)), torch.nn.Parameter(torch.zeros(1))
        self.classifier = torch.nn.Parameter(torch.zeros(WORDS + 1, LABELS))

    def forward(self, batch, memory=None, values=False):
        return Scores(self.scores[batch.candidates["word"]], self.value.expand(len(batch.states)))

    def appraise(self, batch, inputs):
        picked, labels = batch.states["picked"], inputs["labels"][batch.states.group]
        logits = self.classifier[picked]
        rewards = -torch.nn.functional.cross_entropy(logits, labels, reduction="none") * (picked < WORDS)
        right = (logits.argmax(1) == labels)[batch.states.offsets[1:] - 1]
        return Appraisal(rewards, -rewards.mean(), {"right": right, "items": torch.ones_like(right)})


class Keywords(PlainFamily):
    name, env_id, env_class = "keywords", "lab/Keywords-v0", KeywordEnv
    models: ClassVar = {"picker": Picker}
    metrics = Metrics((Score("accuracy", ("right", "items"), percentage),), (), "accuracy", True)

    def build_task(self, options):
        rng, examples = np.random.default_rng(0), []
        for label in rng.integers(LABELS, size=1000).tolist():
            words = tuple(map(str, rng.permutation([label, *rng.integers(LABELS, WORDS, 5)])))
            examples.append(Labelled(words, label, split_of(words, options.shares, 0), "made up"))
        return KeywordTask(None, tuple(examples), "keywords")


KEYWORDS = Keywords()

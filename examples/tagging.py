"""An environment family defined outside the package: part-of-speech tagging, from left to right.

PYTHONPATH=examples rllib-parse train --env tagging:TAGGING --algo dagger --steps 50000 --out runs/tagger
"""

import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

from torch import nn

from rllib_parse import (
    BaseTask,
    Batch,
    Columns,
    CorpusOptions,
    Memory,
    Metrics,
    Model,
    ModelOptions,
    PlainEnv,
    PlainFamily,
    Score,
    Scores,
    SharedEpisodeOptions,
    View,
    option,
    percentage,
    read_trees,
)

BUCKETS = 4096  # Words and tags are hashed, so the task needs no vocabulary.


def bucket(text: str) -> int:
    return zlib.crc32(text.encode()) % BUCKETS


class TaggingOptions(SharedEpisodeOptions):
    reward_wrong: float = option(-1.0, "The reward for a wrong tag.", lt=0)


class Tagged(NamedTuple):
    words: tuple[str, ...]
    tags: tuple[str, ...]
    split: str
    source: str


class TaggingTask(BaseTask):
    example_class = Tagged

    @cached_property
    def tags(self) -> list[str]:
        return sorted({tag for example in self.examples for tag in example.tags})


class TaggingEnv(PlainEnv[Tagged]):
    """Each step chooses a tag for the next word. A right tag earns 0, and a wrong one `reward_wrong`."""

    task_class = TaggingTask
    columns = Columns(state=("word", "last_tag"), candidates=("tag",))

    def view(self, example: Tagged, choices: Sequence[int]) -> View:
        """Returns the observation after `choices`. Having no candidates ends the episode."""
        if len(choices) == len(example.words):
            return View(state=[0, 0], candidates=[])
        last_tag = self.task.tags[choices[-1]] if choices else ""
        state = [bucket(example.words[len(choices)].lower()), bucket(last_tag)]
        return View(state, [[bucket(tag)] for tag in self.task.tags])

    def reward(self, example: Tagged, choices: Sequence[int]) -> float:
        return -self.costs(example, choices[:-1])[choices[-1]]

    def costs(self, example: Tagged, choices: Sequence[int]) -> list[float]:
        """Returns the cost of each candidate for the next word. This is the oracle that DAgger imitates."""
        gold_tag = example.tags[len(choices)]
        return [0 if tag == gold_tag else -self.options.reward_wrong for tag in self.task.tags]

    def optimal_return(self, example: Tagged) -> float:
        return 0.0

    def tallies(self, example: Tagged, choices: Sequence[int]) -> Mapping[str, float]:
        """Returns the counts from which `Tagging.metrics` computes the accuracy."""
        right = sum(self.task.tags[choice] == tag for choice, tag in zip(choices, example.tags, strict=False))
        return {"right": right, "words": len(example.words)}

    def output(self, example: Tagged, choices: Sequence[int]) -> str:
        tags = [self.task.tags[choice] for choice in choices]
        return " ".join(f"{word}/{tag}" for word, tag in zip(example.words, tags, strict=True))


class Tagger(Model):
    """Scores a tag by its dot product with the embeddings of the next word and the last tag."""

    def __init__(self, grammar: None, options: ModelOptions) -> None:
        super().__init__()
        self.words = nn.Embedding(BUCKETS, options.hidden_size)
        self.last_tags = nn.Embedding(BUCKETS, options.hidden_size)
        self.tags = nn.Embedding(BUCKETS, options.hidden_size)
        self.value = nn.Linear(options.hidden_size, 1)
        for table in (self.words, self.last_tags, self.tags):
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        states = self.words(batch.states["word"]) + self.last_tags(batch.states["last_tag"])  # [states, size]
        scores = (states[batch.candidates.group] * self.tags(batch.candidates["tag"])).sum(1)  # [candidates]
        return Scores(scores, self.value(states)[:, 0] if values else None)


class Tagging(PlainFamily):
    """The family, which ties together the task, the environment, the model and the metrics."""

    name = "tagging"
    env_id = "examples/Tagging-v0"
    env_class = TaggingEnv
    episode_options = TaggingOptions
    models: ClassVar = {"tagger": Tagger}
    defaults: ClassVar = {"hidden_size": 32}
    metrics = Metrics(
        (Score("accuracy", ("right", "words"), percentage),), objective="accuracy", higher_is_better=True
    )

    def build_task(self, options: CorpusOptions) -> TaggingTask:
        """Reads a treebank, and takes the label above each word as its tag."""
        examples = []
        for tree, source in read_trees(options):
            tags = [
                node.label for node in tree.subtrees() for child in node.children if isinstance(child, str)
            ]
            examples.append(Tagged(tree.words(), tuple(tags), options.split_of(tree.words()), source))
        name = f"{' + '.join(options.corpus)}, tags"
        return TaggingTask(None, tuple(examples), name, options=options.model_dump(mode="json"))


TAGGING = Tagging()  # Creating it registers the Gymnasium id.

"""The searcher's task: its generative model, and a treebank with each sentence's word vectors."""

import base64
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self, cast

from rllib_parse.core.task import BaseTask
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import strip_function_tags
from rllib_parse.data.treebanks import Example
from rllib_parse.envs.agenda.options import NO_MODEL, SearcherTaskOptions
from rllib_parse.envs.agenda.trees import read_trees
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Json

if TYPE_CHECKING:
    from rllib_parse.envs.agenda.generator import GenerativeModel

AGENT_SHARE_DIVISOR = 5  # The agent gets at most one in so many of the training sentences.


class SearcherExample(NamedTuple):
    """A sentence of the task, with its gold tree."""

    words: tuple[str, ...]
    tree: Tree
    split: str
    source: str
    # `GenerativeModel.vectors`, in base 64. It is empty if that model trained on the sentence, which is
    # then not played.
    vectors: str


@dataclass(frozen=True, repr=False)
class SearcherTask(BaseTask):
    """A treebank, with the generative model that the agent searches as its `grammar`."""

    grammar: "GenerativeModel"
    examples: tuple[SearcherExample, ...] = ()

    @classmethod
    def of(cls, options: SearcherTaskOptions, model: "GenerativeModel | None" = None) -> Self:
        """Reads the treebank, trains a generative model unless one is given, and encodes the sentences.

        The model's own training sentences need hardly any search, so some are held out of its training for
        the agent to learn from.
        """
        from rllib_parse.envs.agenda.generator import GenerativeModel
        from rllib_parse.envs.agenda.language_model import language_model
        from rllib_parse.envs.agenda.word_vectors import corpus_vectors

        if model:
            lm_name = model.language_model
        elif options.language_model.lower() == NO_MODEL:
            lm_name = None
        else:
            lm_name = options.language_model
        lm = language_model(lm_name) if lm_name else None

        examples, selection = read_trees(options)
        trees = [cast(Tree, example.tree) for example in examples]
        model_indices = _model_indices(examples, options, will_train=model is None)
        played_indices = sorted(set(range(len(examples))) - set(model_indices))

        contexts = {}
        if lm:
            needed = played_indices if model else range(len(examples))
            sentences = [examples[index].words for index in needed]
            contexts = dict(zip(needed, corpus_vectors(lm, sentences), strict=True))
        if model is None:
            model = GenerativeModel.train(
                [trees[index] for index in model_indices],
                lm_name,
                [contexts[index] for index in model_indices] if lm else None,
                options.reader_epochs,
            )

        vectors = [""] * len(examples)
        for index in tracked(played_indices, "Encoding sentences"):
            quantised = model.vectors(examples[index].words, contexts.get(index))
            vectors[index] = base64.b64encode(quantised).decode()
        corpora = " + ".join(dict.fromkeys(options.corpus))
        return cls(
            grammar=model,
            examples=tuple(
                SearcherExample(example.words, strip_function_tags(tree), example.split, example.source, text)
                for example, tree, text in zip(examples, trees, vectors, strict=True)
            ),
            name=f"{corpora}, searched with {lm_name or 'its own word vectors'}",
            selection=f"{selection} {len(model_indices):,} train trees are kept for the generative model.",
            options={"env": "agenda", **options.model_dump(mode="json")},
        )

    @classmethod
    def from_json(cls, data: Json) -> Self:
        from rllib_parse.envs.agenda.generator import GenerativeModel

        examples = []
        for fields in data["examples"]:
            restored = {"words": tuple(fields["words"]), "tree": Tree.from_lists(fields["tree"])}
            examples.append(SearcherExample(**(fields | restored)))
        model = GenerativeModel.from_json(data["grammar"])
        return cls(model, tuple(examples), data["name"], data["selection"], data["options"])

    def _identity(self, example: SearcherExample) -> str:
        return str(example.tree)

    def __repr__(self) -> str:
        return f"SearcherTask({self.name}: {len(self.examples)} sentences)"


def _model_indices(examples: Sequence[Example], options: SearcherTaskOptions, will_train: bool) -> list[int]:
    """Returns the indices of the generative model's training examples: all but a sample for the agent."""
    train = [index for index, example in enumerate(examples) if example.split == "train"]
    if will_train and len(train) < AGENT_SHARE_DIVISOR:
        raise InputError(f"{len(train)} train trees are too few to share between a model and its search")
    agent_count = min(options.agent_sentences, len(train) // AGENT_SHARE_DIVISOR)
    agent_indices = random.Random(options.split_seed).sample(train, agent_count)
    return sorted(set(train) - set(agent_indices))

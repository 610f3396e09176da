"""The searcher's task: its generative model, and a treebank with each sentence's word vectors."""

import base64
import random
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from rllib_parse.core.task import BaseTask
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import strip_function_tags
from rllib_parse.envs.agenda.options import NO_MODEL, SearcherTaskOptions
from rllib_parse.envs.agenda.trees import read_trees
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked

if TYPE_CHECKING:
    from rllib_parse.envs.agenda.generator import Generative


class Parsed(NamedTuple):
    words: tuple[str, ...]
    tree: Tree
    split: str
    source: str
    vectors: str  # In base 64. A sentence that the generative model learnt from has none, and is not played.


@dataclass(frozen=True, repr=False)
class SearcherTask(BaseTask):
    grammar: "Generative"
    examples: tuple[Parsed, ...] = ()

    @classmethod
    def of(cls, options: SearcherTaskOptions, model: "Generative | None" = None) -> Self:
        """The model hardly needs a search on what it was trained on, so that learns from other trees."""
        from rllib_parse.envs.agenda.generator import Generative
        from rllib_parse.envs.agenda.language_model import language_model
        from rllib_parse.envs.agenda.word_vectors import corpus_vectors

        chosen = None if options.language_model.lower() == NO_MODEL else options.language_model
        name = model.language_model if model else chosen
        runner = language_model(name) if name else None
        found, selection = read_trees(options)
        train = [number for number, one in enumerate(found) if one.split == "train"]
        kept = random.Random(options.split_seed).sample(train, min(options.agent_sentences, len(train) // 5))
        if not model and len(train) < 5:
            raise InputError(f"{len(train)} train trees are too few to share between a model and its search")
        taught = sorted(set(train) - set(kept))
        played = sorted(set(range(len(found))) - set(taught))
        needed = played if model else range(len(found))
        contexts = (
            dict(zip(needed, corpus_vectors(runner, [found[n].words for n in needed]), strict=True))
            if runner
            else {}
        )
        trees: Any = [one.tree for one in found]
        model = model or Generative.trained(
            [trees[n] for n in taught],
            name,
            [contexts[n] for n in taught] if name else None,
            options.reader_epochs,
        )
        vectors = {
            n: model.vectors(found[n].words, contexts.get(n)) for n in tracked(played, "Encoding sentences")
        }
        examples = (
            Parsed(
                one.words,
                strip_function_tags(trees[n]),
                *one[2:],
                base64.b64encode(vectors.get(n, b"")).decode(),
            )
            for n, one in enumerate(found)
        )
        return cls(
            model,
            tuple(examples),
            f"{' + '.join(dict.fromkeys(options.corpus))}, searched with {name or 'its own word vectors'}",
            f"{selection} {len(taught):,} train trees are kept for the generative model.",
            {"env": "agenda", **options.model_dump(mode="json")},
        )

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        from rllib_parse.envs.agenda.generator import Generative

        examples = tuple(
            Parsed(**one | {"words": tuple(one["words"]), "tree": Tree.from_lists(one["tree"])})
            for one in data["examples"]
        )
        return cls(
            Generative.from_json(data["grammar"]), examples, data["name"], data["selection"], data["options"]
        )

    def _identity(self, example: Any) -> str:
        return str(example.tree)

    def __repr__(self) -> str:
        return f"SearcherTask({self.name}: {len(self.examples)} sentences)"

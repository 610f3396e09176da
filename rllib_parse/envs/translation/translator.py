"""The frozen models that a translation task is built on, and the loading of a user's external translator."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import torch
from torch import nn

from rllib_parse.core.outside_code import imported
from rllib_parse.envs.translation.alignment import Pair
from rllib_parse.envs.translation.networks import (
    Guesser,
    PieceEncoder,
    Translator,
    Vocabularies,
    build_vocabularies,
    fit_guesser,
    fit_translator,
)
from rllib_parse.nn.fitting import load_weights_from_text, weights_to_text
from rllib_parse.nn.pretrained import pretrained, pretrained_digest
from rllib_parse.utils.cache import disk_cached, resumed
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Json

MIN_CACHED_BATCH = 4  # Smaller batches come from live input, a word at a time, and are not worth caching.
Translate = Callable[[list[str]], list[str]]


class Networks(nn.ModuleDict):
    """The guesser and, unless the translator is external, the translator."""

    guesser: Guesser
    translator: Translator

    def __init__(self, vocabularies: Vocabularies, with_translator: bool) -> None:
        super().__init__()
        piece_count = len(vocabularies["pieces"]) + 1
        size = vocabularies["size"]
        self.guesser = Guesser(
            piece_count, len(vocabularies["next_words"]), len(vocabularies["verbs"]), size // 2
        )
        if with_translator:
            self.translator = Translator(piece_count, len(vocabularies["targets"]), size)


@dataclass(frozen=True, repr=False)
class TranslationModels:
    """The translator and the guesser, as one value that a run stores as JSON.

    Attributes:
        lists: The networks' vocabularies and size.
        weights: The networks' weights, as text.
        outside: The name of an external translator that replaces the built-in one.
        prompt: The text that is put before each source for the external translator.
        taught: The `source_digest` of each training source, separated by spaces. Older runs have none.
    """

    lists: Vocabularies
    weights: str
    outside: str | None = None
    prompt: str = ""
    taught: str | None = None

    @classmethod
    def trained(cls, pairs: Sequence[Pair], epochs: int, outside: str | None, prompt: str) -> Self:
        """Trains the networks on `pairs`. They use a fixed seed, so the result is cached for all runs."""

        def train(checkpoints: Path) -> tuple[Vocabularies, str]:
            vocabularies = build_vocabularies(pairs)
            with torch.random.fork_rng(devices=[]), torch.enable_grad():
                torch.manual_seed(0)
                networks = Networks(vocabularies, with_translator=not outside)
                fit_guesser(
                    networks.guesser, vocabularies, pairs, math.ceil(epochs / 2), checkpoints / "guesser"
                )
                if not outside:
                    fit_translator(
                        networks.translator, vocabularies, pairs, epochs, checkpoints / "translator"
                    )
            return vocabularies, weights_to_text(networks)

        vocabularies, weights = resumed(
            "translators", __file__, json.dumps([pairs, epochs, not outside]), train
        )
        digests = " ".join(sorted({source_digest(source) for source, _ in pairs}))
        return cls(vocabularies, weights, outside, prompt, digests)

    def to_json(self) -> Json:
        return asdict(self)

    @cached_property
    def spelling(self) -> PieceEncoder:
        """The encoder of the networks' input."""
        return PieceEncoder(self.lists["pieces"])

    @cached_property
    def networks(self) -> Networks:
        """The networks in evaluation mode. Building them leaves torch's random state as it was."""
        with torch.random.fork_rng(devices=[]):
            networks = Networks(self.lists, with_translator=not self.outside)
        load_weights_from_text(networks, self.weights)
        return networks.eval()


def source_digest(words: Iterable[str]) -> str:
    """Returns a short hash of a source, by which a run recognises its training data without storing it."""
    return hashlib.sha256(" ".join(words).lower().encode()).hexdigest()[:12]


@cache
def load_external_translator(name: str) -> Translate:
    """Returns a function from a list of texts to a list of their translations.

    `name` is a transformers model, or a `module:object` that is such a function.
    """
    if ":" not in name[2:]:  # A colon in second place belongs to a Windows drive.
        return _load_transformers_model(name)
    function = imported(name, "translator")
    if not callable(function):
        raise InputError(f"the translator {name!r} cannot be called. Give a function from texts to texts")

    def translate(texts: list[str]) -> list[str]:
        returned = function(texts)
        outputs = list(returned) if isinstance(returned, Iterable) and not isinstance(returned, str) else []
        if len(outputs) != len(texts) or not all(isinstance(output, str) for output in outputs):
            raise InputError(
                f"the translator {name!r} must return a list with one text for each that it is given"
            )
        return outputs

    return translate


def _load_transformers_model(name: str) -> Translate:
    """Returns greedy decoding with a sequence-to-sequence model, cached on disk."""
    tokenizer, model = pretrained(name, "AutoModelForSeq2SeqLM", "translator")
    digest = pretrained_digest(tokenizer, model)

    def generate(texts: list[str]) -> list[str]:
        inputs = tokenizer(texts, return_tensors="pt", padding=True, return_token_type_ids=False)
        max_new_tokens = 2 * inputs["input_ids"].shape[1] + 4
        outputs = model.generate(**inputs, max_new_tokens=max_new_tokens, num_beams=1, do_sample=False)
        return tokenizer.batch_decode(outputs, skip_special_tokens=True)

    def translate(texts: list[str]) -> list[str]:
        if len(texts) < MIN_CACHED_BATCH:
            return generate(texts)
        return disk_cached("translations", __file__, json.dumps([digest, texts]), lambda: generate(texts))

    return translate

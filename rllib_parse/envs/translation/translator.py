"""The trained parts as one value, which a run keeps as JSON.

A user's own translator.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import nn

from rllib_parse.core.outside_code import imported
from rllib_parse.envs.translation.alignment import Pair
from rllib_parse.envs.translation.digests import source_digest
from rllib_parse.envs.translation.networks import (
    Guesser,
    Spelling,
    Translator,
    fit_guesser,
    fit_translator,
    vocabularies,
)
from rllib_parse.nn.fitting import load_weights_text, weights_text
from rllib_parse.nn.pretrained import pretrained, pretrained_digest
from rllib_parse.utils.cache import remembered, resumed
from rllib_parse.utils.errors import InputError

LEAST_CACHED = 4  # A word that is heard live gives fewer texts.
Translate = Callable[[list[str]], list[str]]


@cache
def outside_translator(name: str) -> Translate:
    """A `module:object` maps a list of texts to a list of their translations."""
    if ":" not in name[2:]:
        return _from_transformers(name)
    if not callable(found := imported(name, "translator")):
        raise InputError(f"the translator {name!r} cannot be called. Give a function from texts to texts")

    def translate(texts: list[str]) -> list[str]:
        given = cast(Callable, found)(texts)
        outputs = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
        if len(outputs) != len(texts) or not all(isinstance(one, str) for one in outputs):
            raise InputError(
                f"the translator {name!r} must return a list with one text for each that it is given"
            )
        return outputs

    return translate


def _from_transformers(name: str) -> Translate:
    tokenizer, model = pretrained(name, "AutoModelForSeq2SeqLM", "translator")
    digest = pretrained_digest(tokenizer, model)

    def translate(texts: list[str]) -> list[str]:
        if len(texts) < LEAST_CACHED:
            return generate(texts)
        return remembered("translations", __file__, json.dumps([digest, texts]), lambda: generate(texts))

    def generate(texts: list[str]) -> list[str]:
        inputs = tokenizer(texts, return_tensors="pt", padding=True, return_token_type_ids=False)
        longest = 2 * inputs["input_ids"].shape[1] + 4
        outputs = model.generate(**inputs, max_new_tokens=longest, num_beams=1, do_sample=False)
        return tokenizer.batch_decode(outputs, skip_special_tokens=True)

    return translate


def _new_networks(lists: dict[str, Any], with_translator: bool) -> nn.ModuleDict:
    pieces, size = len(lists["pieces"]) + 1, lists["size"]
    networks = nn.ModuleDict(
        {"guesser": Guesser(pieces, len(lists["next_words"]), len(lists["verbs"]), size // 2)}
    )
    if with_translator:
        networks["translator"] = Translator(pieces, len(lists["targets"]), size)
    return networks


@dataclass(frozen=True, repr=False)
class Parts:
    lists: dict[str, Any]  # As `vocabularies` gives them.
    weights: str
    outside: str | None = None  # A user's translator, in place of ours.
    prompt: str = ""
    taught: str | None = None  # A digest of each source that they were trained on.

    @classmethod
    def trained(cls, pairs: Sequence[Pair], epochs: int, outside: str | None, prompt: str) -> Self:
        """They depend on no run's seed, so they are trained once and cached."""

        def train(saves: Path) -> dict[str, Any]:
            lists = vocabularies(pairs)
            with torch.random.fork_rng(devices=[]), torch.enable_grad():
                torch.manual_seed(0)
                networks: Any = _new_networks(lists, not outside)
                spelling, sources = Spelling(lists["pieces"]), [source for source, _ in pairs]
                fit_guesser(networks["guesser"], spelling, lists, sources, -(-epochs // 2), saves / "guesser")
                if not outside:
                    fit_translator(
                        networks["translator"],
                        spelling,
                        lists["targets"],
                        pairs,
                        epochs,
                        saves / "translator",
                    )
            return {"lists": lists, "weights": weights_text(networks)}

        found = resumed("translators", __file__, json.dumps([pairs, epochs, not outside]), train)
        taught = " ".join(sorted({source_digest(source) for source, _ in pairs}))
        return cls(found["lists"], found["weights"], outside, prompt, taught)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.lists["pieces"])

    @cached_property
    def networks(self) -> Any:
        with torch.random.fork_rng(devices=[]):
            networks = _new_networks(self.lists, not self.outside)
        load_weights_text(networks, self.weights)
        return networks.eval()

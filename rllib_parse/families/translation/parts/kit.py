"""The trained parts as one value, which a run keeps as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

from rllib_parse.families.translation.parts import fitting
from rllib_parse.families.translation.parts.alignment import Pair
from rllib_parse.families.translation.parts.digests import source_digest
from rllib_parse.families.translation.parts.networks import Guesser, Spelling, Translator
from rllib_parse.models.fitting import load_weights_text, weights_text
from rllib_parse.utils.cache import resumed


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
    lists: dict[str, Any]  # As `fitting.vocabularies` gives them.
    weights: str
    outside: str | None = None  # A user's translator, in place of ours.
    prompt: str = ""
    taught: str | None = None  # A digest of each source that they were trained on.

    @classmethod
    def trained(cls, pairs: Sequence[Pair], epochs: int, outside: str | None, prompt: str) -> Self:
        """They depend on no run's seed, so they are trained once and cached."""

        def train(saves: Path) -> dict[str, Any]:
            lists = fitting.vocabularies(pairs)
            with torch.random.fork_rng(devices=[]), torch.enable_grad():
                torch.manual_seed(0)
                networks: Any = _new_networks(lists, not outside)
                spelling, sources = Spelling(lists["pieces"]), [source for source, _ in pairs]
                fitting.fit_guesser(
                    networks["guesser"], spelling, lists, sources, -(-epochs // 2), saves / "guesser"
                )
                if not outside:
                    fitting.fit_translator(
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

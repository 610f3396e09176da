"""The trained generative model as one value, which a run keeps as JSON. Searching with it needs no torch."""

import base64
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import safetensors.numpy
from scipy.special import log_softmax

from rllib_parse.data.tree import Tree
from rllib_parse.envs.agenda import constraints
from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.scoring import Network, Words, aligned
from rllib_parse.envs.agenda.transitions import END, FIRST_TAG, WORD_FEATURES

LEVELS = 24  # A word's vector is stored in bytes, with this many to a unit.
# Not by BLAS, whose threads would go on spinning while torch and the search need the cores.
_product = partial(np.einsum, "ij,jk")


@dataclass(frozen=True, repr=False)
class Generative:
    inventory: Inventory
    language_model: str | None
    weights: str

    @classmethod
    def trained(
        cls,
        trees: Sequence[Tree],
        language_model: str | None,
        contexts: Sequence[np.ndarray] | None,
        epochs: int,
    ) -> Self:
        from rllib_parse.envs.agenda.network import trained_generator

        return cls.from_json(trained_generator(trees, contexts, epochs) | {"language_model": language_model})

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(Inventory(**data["inventory"]), data["language_model"], data["weights"])

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        """Each matrix has its inputs along the first axis."""
        stored = safetensors.numpy.load(base64.b64decode(self.weights))
        return {
            name: np.ascontiguousarray(one.T if one.ndim == 2 else one, np.float32)
            for name, one in stored.items()
        }

    @cached_property
    def network(self) -> Network:
        arrays = self._arrays
        return Network(
            self.inventory.symbols,
            aligned(3 * arrays["features"]),
            aligned(arrays["second.weight"]),
            arrays["second.bias"],
            aligned(arrays["output.weight"]),
            arrays["output.bias"],
            constraints.refusals_of(self.inventory),
        )

    @cached_property
    def _torch_network(self) -> Any:
        import torch

        from rllib_parse.envs.agenda.network import Generator
        from rllib_parse.nn.fitting import load_weights_text

        with torch.random.fork_rng(devices=[]):
            network = Generator(self.inventory, len(self._arrays["mean"]), len(self._arrays["second.bias"]))
        load_weights_text(network, self.weights)
        return network.double().eval().requires_grad_(False)  # So that no rounding depends on the length.

    def contexts(self, sentences: Sequence[Sequence[str]]) -> Sequence[np.ndarray | None]:
        from rllib_parse.envs.agenda.language_model import language_model
        from rllib_parse.envs.agenda.word_vectors import word_vectors

        if not self.language_model:
            return [None] * len(sentences)
        return word_vectors(language_model(self.language_model), sentences)

    def vectors(self, words: Sequence[str], context: np.ndarray | None = None) -> bytes:
        """All that a search needs of a sentence. The language model is run, unless its `context` is given."""
        import torch

        if context is None:
            [context] = self.contexts([words])
        found = self._torch_network.word_vectors(
            torch.tensor([self.inventory.spelt(words)]),
            None if context is None else torch.tensor(context[None]),
        )
        return (LEVELS * found).round().clamp(-127, 127).numpy().astype(np.int8).tobytes()

    def words(self, tokens: Sequence[str], vectors: bytes, doubts_past_forms: bool = True) -> Words:
        arrays, symbols = self._arrays, self.inventory.symbols
        # In whole numbers the products are exact, however the library splits them up.
        own = np.frombuffer(vectors, np.int8).reshape(-1, len(arrays["roles.weight"])).astype(float)
        own = np.pad(own, ((1, 0), (0, 0)))
        roles = aligned((_product(own, self._roles) / (2 * LEVELS)).reshape(len(own), WORD_FEATURES, -1))
        logits = {
            name: _product(own, arrays[f"{name}.weight"]) / LEVELS + arrays[f"{name}.bias"]
            for name in ("before", "after")
        }
        before, after = np.full((2, len(own), len(symbols.takes_head)), -np.inf)
        before[:, END : symbols.first_phrase] = log_softmax(logits["before"], 1)
        after[:-1, FIRST_TAG : symbols.first_phrase], after[-1, END] = (
            log_softmax(logits["after"][1:, 1:], 1),
            0,
        )
        if doubts_past_forms:
            constraints.doubt_past_forms(self.inventory, tokens, after[:-1])
        return Words(roles, before, after, constraints.fragment_cost(tokens))

    @cached_property
    def _roles(self) -> np.ndarray:
        return self._arrays["roles.weight"].astype(float)

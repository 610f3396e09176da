"""The trained generative model as one value, which a run stores as JSON.

A sentence passes through three stages before it is searched: `contexts` runs the language model, `vectors`
runs the network's word layers, and `words` prepares the inputs of the compiled scorer. Only the first two
need torch. A task stores its sentences' `vectors`, so the environment plays them without it.
"""

import base64
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import safetensors.numpy
from scipy.special import log_softmax

from rllib_parse.data.tree import Tree
from rllib_parse.envs.agenda import constraints
from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.scoring import Network, WordInputs, aligned
from rllib_parse.envs.agenda.transitions import END, FIRST_TAG, WORD_FEATURES
from rllib_parse.utils.types import Json

if TYPE_CHECKING:
    from rllib_parse.envs.agenda.network import GenerativeNetwork

QUANTISATION_SCALE = 24  # A word's vector is multiplied by this, and rounded to int8.


@dataclass(frozen=True, repr=False)
class GenerativeModel:
    """The left-corner parser's trained model, which gives each action its probability.

    Attributes:
        inventory: Its vocabulary and symbols.
        language_model: The name or folder of the model whose vectors it reads, or None if it has an LSTM.
        weights: Those of its `GenerativeNetwork`, as safetensors in base 64.
    """

    inventory: Inventory
    language_model: str | None
    weights: str

    @classmethod
    def train(
        cls,
        trees: Sequence[Tree],
        language_model: str | None,
        contexts: Sequence[np.ndarray] | None,
        epochs: int,
    ) -> Self:
        """Trains a model, or finds it in the cache. `contexts` has the language model's vectors by tree."""
        from rllib_parse.envs.agenda.network import train_network

        return cls.from_json(train_network(trees, contexts, epochs) | {"language_model": language_model})

    def to_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Json) -> Self:
        return cls(Inventory(**data["inventory"]), data["language_model"], data["weights"])

    @cached_property
    def network(self) -> Network:
        """The layers and penalties that the compiled scorer takes."""
        arrays = self._arrays
        return Network(
            symbols=self.inventory.symbols,
            features=aligned(3 * arrays["features"]),  # Scaled as in `GenerativeNetwork.loss`.
            second=aligned(arrays["second.weight"]),
            second_bias=arrays["second.bias"],
            output=aligned(arrays["output.weight"]),
            output_bias=arrays["output.bias"],
            penalties=constraints.build_penalties(self.inventory),
        )

    def contexts(self, sentences: Sequence[Sequence[str]]) -> Sequence[np.ndarray | None]:
        """Returns the language model's vectors for each sentence, [tokens, size]. With no model, None."""
        from rllib_parse.envs.agenda.language_model import language_model
        from rllib_parse.envs.agenda.word_vectors import word_vectors

        if not self.language_model:
            return [None] * len(sentences)
        return word_vectors(language_model(self.language_model), sentences)

    def vectors(self, words: Sequence[str], context: np.ndarray | None = None) -> bytes:
        """Returns a sentence's word vectors, as the bytes of an int8 array [words, word size].

        The language model is run, unless the sentence's `context` is given.
        """
        import torch

        if context is None:
            [context] = self.contexts([words])
        vectors = self._torch_network.word_vectors(
            torch.tensor([self.inventory.encode_spellings(words)]),
            None if context is None else torch.tensor(context[None]),
        )
        return (QUANTISATION_SCALE * vectors).round().clamp(-127, 127).numpy().astype(np.int8).tobytes()

    def words(self, tokens: Sequence[str], vectors: bytes, smooth_past_forms: bool = True) -> WordInputs:
        """Returns the compiled scorer's inputs for a sentence, from what `vectors` gave for it.

        `smooth_past_forms` says whether to apply `constraints.smooth_past_forms`.
        """
        # The vectors stay whole numbers in float64, so the products are exact in any order of summation.
        quantised = np.frombuffer(vectors, np.int8).reshape(-1, len(self._role_weights)).astype(float)
        quantised = np.pad(quantised, ((1, 0), (0, 0)))  # Word 0, which is no word, has zeros.
        # The roles are halved, as in `GenerativeNetwork.loss`.
        roles = _matmul(quantised, self._role_weights) / (2 * QUANTISATION_SCALE)
        roles = aligned(roles.reshape(len(quantised), WORD_FEATURES, -1))

        # The tag heads count from `END`. Once a word is seen it cannot be the end, and the end is certain.
        first_phrase = self.inventory.symbols.first_phrase
        prior, posterior = np.full((2, len(quantised), len(self.inventory.labels)), -np.inf)
        prior[:, END:first_phrase] = log_softmax(self._tag_logits("before", quantised), 1)
        posterior[:-1, FIRST_TAG:first_phrase] = log_softmax(self._tag_logits("after", quantised)[1:, 1:], 1)
        posterior[-1, END] = 0
        if smooth_past_forms:
            constraints.smooth_past_forms(self.inventory, tokens, posterior[:-1])
        return WordInputs(roles, prior, posterior, constraints.fragment_cost(tokens))

    def _tag_logits(self, head: str, quantised: np.ndarray) -> np.ndarray:
        weight, bias = self._arrays[f"{head}.weight"], self._arrays[f"{head}.bias"]
        return _matmul(quantised, weight) / QUANTISATION_SCALE + bias

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        """The weights as float32. Each matrix is transposed, to have its inputs along the first axis."""
        stored = safetensors.numpy.load(base64.b64decode(self.weights))
        return {
            name: np.ascontiguousarray(array.T if array.ndim == 2 else array, np.float32)
            for name, array in stored.items()
        }

    @cached_property
    def _role_weights(self) -> np.ndarray:
        return self._arrays["roles.weight"].astype(float)

    @cached_property
    def _torch_network(self) -> "GenerativeNetwork":
        """The frozen network, in float64, so that no rounding depends on a sentence's length."""
        import torch

        from rllib_parse.envs.agenda.network import GenerativeNetwork
        from rllib_parse.nn.fitting import load_weights_from_text

        context_size = len(self._arrays["mean"])
        hidden_size = len(self._arrays["second.bias"])
        with torch.random.fork_rng(devices=[]):
            network = GenerativeNetwork(self.inventory, context_size, hidden_size)
        load_weights_from_text(network, self.weights)
        return network.double().eval().requires_grad_(False)


def _matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiplies without BLAS, whose threads would go on spinning while torch and the search need cores."""
    return np.einsum("ij,jk", left, right)

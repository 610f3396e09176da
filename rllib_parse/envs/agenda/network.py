"""The generative model as a torch module, and its supervised training on trees.

During a search, only its word vectors come from torch. scoring.py has the rest of its forward pass, compiled.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.data.tree import Tree
from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.transitions import (
    END,
    MAX_SIZE_FEATURE,
    SYMBOL_FEATURES,
    WORD_FEATURES,
    derivation_features,
)
from rllib_parse.envs.agenda.trees import lexical_tags, refined
from rllib_parse.nn.fitting import fit, weights_to_text
from rllib_parse.utils.cache import resumed
from rllib_parse.utils.types import Json

DROPOUT = 0.2
LEARNING_RATE = 3e-3


class DerivationSteps(NamedTuple):
    """The steps of a batch's gold derivations, concatenated."""

    symbol_features: Tensor  # [steps, SYMBOL_FEATURES]
    word_features: Tensor  # [steps, WORD_FEATURES]: indices into the batch's [sentences, 1 + words], flat.
    legal: Tensor  # [steps, symbols]
    actions: Tensor  # [steps]


class GenerativeNetwork(nn.Module):
    """Gives each word a vector, and from those predicts each parser action and each word's tag.

    A word's vector depends only on the words up to it. It gets their context from a language model's vector
    of `context_size` numbers, or from an LSTM if that size is 0. The head `before` predicts a word's tag from
    the previous word's vector, and `after` from its own. A feed-forward network predicts the actions. Its
    first layer sums an embedding of each symbol feature and a projection of each word feature's vector.
    """

    # These standardise the language model's vectors.
    mean: Tensor
    spread: Tensor

    def __init__(self, inventory: Inventory, context_size: int, hidden_size: int) -> None:
        super().__init__()
        symbol_count = len(inventory.labels)
        tag_count = inventory.symbols.first_phrase - END  # The sentence's end counts as a tag.
        feature_values = max(symbol_count, MAX_SIZE_FEATURE + 1)  # Some symbol features are sizes.
        word_size = 3 * hidden_size // 4
        self.register_buffer("mean", torch.zeros(context_size))
        self.register_buffer("spread", torch.ones(context_size))
        self.spellings = nn.Parameter(0.1 * torch.randn(1 + len(inventory.spellings), word_size))
        self.context = (
            nn.Linear(context_size, 2 * word_size)
            if context_size
            else nn.LSTM(word_size, 2 * word_size, batch_first=True)
        )
        self.word = nn.Linear(2 * word_size, word_size)
        self.before = nn.Linear(word_size, tag_count)
        self.after = nn.Linear(word_size, tag_count)
        self.roles = nn.Linear(word_size, WORD_FEATURES * hidden_size, bias=False)
        self.features = nn.Parameter(0.1 * torch.randn(SYMBOL_FEATURES, feature_values, hidden_size))
        self.second = nn.Linear(hidden_size, hidden_size)
        self.output = nn.Linear(hidden_size, symbol_count)

    def word_vectors(self, spelling_ids: Tensor, context: Tensor | None) -> Tensor:
        """Returns the words' vectors, [sentences, words, word size].

        Args:
            spelling_ids: [sentences, words, 2], from `Inventory.encode_spellings`.
            context: The language model's vectors, [sentences, words, context size], or None if there is none.
        """
        embeddings = 3 * self._dropout(functional.embedding(spelling_ids, self.spellings).sum(2))
        if context is None:
            hidden = 2 * self.context(embeddings)[0]
        else:
            hidden = functional.gelu(self.context(self._dropout((context - self.mean) / self.spread)))
        return functional.layer_norm(embeddings + self.word(self._dropout(hidden)), embeddings.shape[2:])

    def loss(self, vectors: Tensor, tags: Tensor, steps: DerivationSteps) -> Tensor:
        """Returns the cross-entropy of the two tag heads and of the actions, for each word.

        Args:
            vectors: What `word_vectors` gave.
            tags: [sentences, words]: the gold tags, counted from `END`, so that 0 is the sentence's end.
            steps: The gold derivations of the same sentences.
        """
        vectors = functional.pad(self._dropout(vectors), (0, 0, 1, 0))  # Word 0, which is no word, has zeros.
        prior_loss = functional.cross_entropy(self.before(vectors).mT, functional.pad(tags, (0, 1)))
        posterior_loss = functional.cross_entropy(self.after(vectors[:, 1:]).mT, tags)

        _, feature_values, hidden_size = self.features.shape
        from_words = functional.embedding_bag(
            steps.word_features * WORD_FEATURES + torch.arange(WORD_FEATURES),
            self.roles(vectors).view(-1, hidden_size) / 2,
            mode="sum",
        )
        from_symbols = functional.embedding_bag(
            steps.symbol_features + feature_values * torch.arange(SYMBOL_FEATURES),
            3 * self.features.view(-1, hidden_size),
            mode="sum",
        )
        hidden = self._dropout((from_words + from_symbols).relu())
        logits = self.output(self.second(hidden).relu()).masked_fill(~steps.legal, -torch.inf)
        action_loss = functional.cross_entropy(logits, steps.actions, reduction="sum") / tags.numel()
        return prior_loss + posterior_loss + action_loss

    def _dropout(self, values: Tensor) -> Tensor:
        return functional.dropout(values, DROPOUT, self.training)


def train_network(trees: Sequence[Tree], contexts: Sequence[np.ndarray] | None, epochs: int) -> Json:
    """Trains a network on trees with function tags, and returns its `inventory` and `weights` as JSON.

    `contexts` has a language model's vectors for the words of each tree. The result depends on no run's seed,
    so it is cached on disk. Training that was stopped is resumed.
    """

    def train(progress_folder: Path) -> Json:
        lexical = lexical_tags(trees)
        refined_trees = [refined(tree, lexical) for tree in trees]
        inventory = Inventory.from_trees(refined_trees)
        context_size = contexts[0].shape[1] if contexts else 0
        hidden_size = 256 if len(trees) > 2000 else 64
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(0)
            network = GenerativeNetwork(inventory, context_size, hidden_size)
            _fit_network(network, inventory, refined_trees, contexts, epochs, progress_folder / "generator")
        return {"inventory": asdict(inventory), "weights": weights_to_text(network)}

    # In the cache's key, one sentence's vectors identify the language model.
    first_context = contexts[0].tolist() if contexts else None
    return resumed("searchers", __file__, json.dumps([trees, first_context, epochs]), train)


def _fit_network(
    network: GenerativeNetwork,
    inventory: Inventory,
    refined_trees: Sequence[Tree],
    contexts: Sequence[np.ndarray] | None,
    epochs: int,
    progress_file: Path,
) -> None:
    """Trains the network in place on the trees' derivations."""
    if contexts:
        stride = 1 + len(contexts) // 1000
        sample = torch.from_numpy(np.concatenate(contexts[::stride])).float()
        network.mean = sample.mean(0)
        network.spread = sample.std(0, correction=0) + 1e-3

    examples = []  # Their fields are the arguments of `batch_loss`.
    for index, tree in enumerate(refined_trees):
        spelling_ids = np.array(inventory.encode_spellings(tree.words()))
        actions = np.array(inventory.actions_of(tree))
        tags = actions[(actions > END) & (actions < inventory.symbols.first_phrase)] - END
        symbol_features, word_features, legal = derivation_features(inventory.symbols, actions)
        examples.append((spelling_ids, index, tags, symbol_features, word_features, legal, actions))

    def batch_loss(
        spelling_ids: list[np.ndarray],
        tree_indices: list[int],
        tags: list[np.ndarray],
        symbol_features: list[np.ndarray],
        word_features: list[np.ndarray],
        legal: list[np.ndarray],
        actions: list[np.ndarray],
    ) -> Tensor:
        context = None
        if contexts:
            context = torch.from_numpy(np.stack([contexts[index] for index in tree_indices])).float()
        padded_length = 1 + len(spelling_ids[0])  # A batch's sentences are equally long.
        word_indices = [positions + row * padded_length for row, positions in enumerate(word_features)]
        fields = symbol_features, word_indices, legal, actions
        steps = DerivationSteps(*(torch.from_numpy(np.concatenate(arrays)) for arrays in fields))
        vectors = network.word_vectors(torch.from_numpy(np.stack(spelling_ids)), context)
        return network.loss(vectors, torch.from_numpy(np.stack(tags)), steps)

    description = "Training the generative reader"
    fit(network, lambda: examples, batch_loss, epochs, LEARNING_RATE, description, progress_file)

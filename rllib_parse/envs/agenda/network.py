"""The generative model in torch, and its training."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.data.tree import Tree
from rllib_parse.envs.agenda.inventory import LEAST_SYMBOLS, Inventory
from rllib_parse.envs.agenda.transitions import END, SYMBOL_FEATURES, WORD_FEATURES, targets_of
from rllib_parse.envs.agenda.trees import own_tags, refined
from rllib_parse.nn.fitting import fit, weights_text
from rllib_parse.utils.cache import resumed

DROPOUT, RATE = 0.2, 3e-3


class Generator(nn.Module):
    """A vector for each word, and from those the chance of each step and of each word's tag.

    A word's vector knows only the words up to it: through a language model's `context`, or else an LSTM.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, inventory: Inventory, context_size: int, size: int) -> None:
        super().__init__()
        symbols, narrow = len(inventory.labels), 3 * size // 4
        self.register_buffer("mean", torch.zeros(context_size))
        self.register_buffer("spread", torch.ones(context_size))
        self.spellings = nn.Parameter(0.1 * torch.randn(1 + len(inventory.spellings), narrow))
        self.context = (
            nn.Linear(context_size, 2 * narrow)
            if context_size
            else nn.LSTM(narrow, 2 * narrow, batch_first=True)
        )
        self.word = nn.Linear(2 * narrow, narrow)
        self.before, self.after = (nn.Linear(narrow, inventory.symbols.first_phrase - END) for _ in range(2))
        self.roles = nn.Linear(narrow, WORD_FEATURES * size, bias=False)
        self.features = nn.Parameter(0.1 * torch.randn(SYMBOL_FEATURES, max(symbols, LEAST_SYMBOLS), size))
        self.second, self.output = nn.Linear(size, size), nn.Linear(size, symbols)

    def word_vectors(self, spelt: Tensor, context: Tensor | None) -> Tensor:
        """[sentences, words, size], from `spelt` [sentences, words, 2] and any `context` like it."""
        own = 3 * self._dropped(functional.embedding(spelt, self.spellings).sum(2))
        if context is None:
            hidden = 2 * self.context(own)[0]
        else:
            hidden = functional.gelu(self.context(self._dropped((context - self.mean) / self.spread)))
        return functional.layer_norm(own + self.word(self._dropped(hidden)), own.shape[2:])

    def _dropped(self, values: Tensor) -> Tensor:
        return functional.dropout(values, DROPOUT, self.training)

    def loss(
        self, vectors: Tensor, tags: Tensor, own: Tensor, places: Tensor, licensed: Tensor, actions: Tensor
    ) -> Tensor:
        """`tags` [sentences, words] count from `END`. The rest are by step. `places` span the batch."""
        vectors = functional.pad(self._dropped(vectors), (0, 0, 1, 0))  # Before the first word, it is zero.
        before = functional.cross_entropy(self.before(vectors).mT, functional.pad(tags, (0, 1)))
        after = functional.cross_entropy(self.after(vectors[:, 1:]).mT, tags)
        size, symbols = self.features.shape[2], self.features.shape[1]
        hidden = functional.embedding_bag(
            places * WORD_FEATURES + torch.arange(WORD_FEATURES),
            self.roles(vectors).view(-1, size) / 2,
            mode="sum",
        ) + functional.embedding_bag(
            own + symbols * torch.arange(SYMBOL_FEATURES), 3 * self.features.view(-1, size), mode="sum"
        )
        scores = self.output(self.second(self._dropped(hidden.relu())).relu()).masked_fill(
            ~licensed, -torch.inf
        )
        return before + after + functional.cross_entropy(scores, actions, reduction="sum") / tags.numel()


def trained_generator(
    trees: Sequence[Tree], contexts: Sequence[np.ndarray] | None, epochs: int
) -> dict[str, Any]:
    """Its `inventory` and `weights`, as JSON. They depend on no run's seed, so they are cached."""

    def train(saves: Path) -> dict[str, Any]:
        lexical = own_tags(trees)
        inventory = Inventory.of(finer := [refined(tree, lexical) for tree in trees])
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(0)
            network = Generator(
                inventory, contexts[0].shape[1] if contexts else 0, 256 if len(trees) > 2000 else 64
            )
            _fit_generator(network, inventory, finer, contexts, epochs, saves / "generator")
        return {"inventory": asdict(inventory), "weights": weights_text(network)}

    # One sentence's vectors stand for the language model.
    return resumed(
        "searchers", __file__, json.dumps([trees, contexts and contexts[0].tolist(), epochs]), train
    )


def _fit_generator(
    network: Generator,
    inventory: Inventory,
    trees: Sequence[Tree],
    contexts: Sequence[np.ndarray] | None,
    epochs: int,
    saved: Path,
) -> None:
    """`trees` are refined, and `contexts` has a language model's vectors for the words of each."""
    if contexts:
        some = torch.from_numpy(np.concatenate(contexts[:: 1 + len(contexts) // 1000])).float()
        network.mean, network.spread = some.mean(0), some.std(0, correction=0) + 1e-3
    items = []
    for number, tree in enumerate(trees):
        actions = np.array(inventory.actions_of(tree))
        tags = actions[(actions > END) & (actions < inventory.symbols.first_phrase)] - END
        spelt = np.array(inventory.spelt(tree.words()))
        items.append((spelt, number, tags, *targets_of(inventory.symbols, actions), actions))

    def loss(spelt: list, numbers: list[int], tags: list, own: list, places: list, *by_step: list) -> Tensor:
        context = torch.from_numpy(np.stack([contexts[one] for one in numbers])).float() if contexts else None
        places = [words + row * (len(spelt[0]) + 1) for row, words in enumerate(places)]
        return network.loss(
            network.word_vectors(torch.from_numpy(np.stack(spelt)), context),
            torch.from_numpy(np.stack(tags)),
            *(torch.from_numpy(np.concatenate(one)) for one in (own, places, *by_step)),
        )

    fit(network, lambda: items, loss, epochs, RATE, "Training the generative reader", saved)

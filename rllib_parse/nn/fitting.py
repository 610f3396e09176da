"""Supervised training of the parts that a task is built with, such as a translator."""

import base64
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch
from torch import Tensor

from rllib_parse.utils.errors import OutputError
from rllib_parse.utils.files import atomically, naming
from rllib_parse.utils.progress import waiting

SAVE_SECONDS = 30
ItemT = TypeVar("ItemT", bound=tuple)  # It begins with its words.


def batches_of(items: Iterable[ItemT], words: int) -> Iterator[list[ItemT]]:
    """Each has about that many words, in items of one length, so that nothing needs a mask."""
    by_length = defaultdict(list)
    for item in items:
        by_length[len(item[0])].append(item)
    for length, own in by_length.items():
        count = -(-len(own) * length // max(words, length))
        yield from (own[first::count] for first in range(count))


def fit(
    network: torch.nn.Module,
    items: Callable[[], Iterable[ItemT]],
    loss: Callable[..., Tensor],
    epochs: int,
    rate: float,
    description: str,
    saved: Path,
) -> None:
    """`items` is called for each epoch. `loss` takes a batch as a list for each field of its items.

    Its progress is kept in the file `saved`. After a stop, it goes on from there to the same weights.
    """
    stream = random.Random(0)
    optimizer = torch.optim.AdamW(
        network.train().parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True
    )
    reached, saved_at = _restore(saved, network, optimizer), time.monotonic()
    with waiting(description, epochs) as update:
        for epoch in range(epochs):
            own = list(items())
            stream.shuffle(own)
            words = min(800, max(100, sum(len(item[0]) for item in own) // 300))
            stream.shuffle(batches := list(batches_of(own, words)))
            for number, batch in enumerate(batches):
                done = (epoch + number / len(batches)) / epochs
                if done <= reached:
                    continue
                optimizer.param_groups[0]["lr"] = rate * min(0.05 + 40 * done, 1.0, 1.4 * (1 - done))
                optimizer.zero_grad()
                # A length that few items have makes a small batch, which must count for less.
                share = len(batch) * len(batch[0][0]) / words
                (share * loss(*map(list, zip(*batch, strict=True)))).backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimizer.step()
                update(completed=done * epochs)
                if time.monotonic() - saved_at >= SAVE_SECONDS:
                    _save(saved, network, optimizer, done)
                    saved_at = time.monotonic()
    _save(saved, network.eval(), optimizer, 1.0)


def _save(path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer, done: float) -> None:
    with suppress(OutputError), atomically(path) as scratch, scratch.open("wb") as file:
        torch.save([network.state_dict(), optimizer.state_dict(), torch.get_rng_state(), done], file)


def _restore(path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> float:
    """How far training had come with its last batch."""
    if not path.exists():
        return -1.0
    with naming(path):
        weights, moments, random_state, done = torch.load(path, weights_only=True)
    network.load_state_dict(weights)
    optimizer.load_state_dict(moments)
    torch.set_rng_state(random_state)
    return done


def weights_text(network: torch.nn.Module) -> str:
    """Safetensors at half precision, in base 64, for a task's JSON."""
    halves = {name: one.half() for name, one in network.state_dict().items()}
    return base64.b64encode(safetensors.torch.save(halves)).decode()


def load_weights_text(network: torch.nn.Module, text: str) -> None:
    network.load_state_dict(safetensors.torch.load(base64.b64decode(text)))

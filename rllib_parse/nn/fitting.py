"""Supervised training of networks that are part of a task, such as a translator, and their storage.

A training example is a tuple whose first field is its sequence of words.
"""

import base64
import math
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

SAVE_SECONDS = 30  # The time between checkpoints.
# A batch's size in words aims at this many batches in an epoch, within the limits below.
BATCHES_PER_EPOCH = 300
MIN_BATCH_WORDS, MAX_BATCH_WORDS = 100, 800
ExampleT = TypeVar("ExampleT", bound=tuple)


def batches_by_length(examples: Iterable[ExampleT], words: int) -> Iterator[list[ExampleT]]:
    """Yields batches of about `words` words. A batch's examples have one length, so it needs no padding."""
    by_length = defaultdict(list)
    for example in examples:
        by_length[len(example[0])].append(example)
    for length, bucket in by_length.items():
        batch_count = math.ceil(len(bucket) * length / max(words, length))
        for first in range(batch_count):
            yield bucket[first::batch_count]


def fit(
    network: torch.nn.Module,
    items: Callable[[], Iterable[ExampleT]],
    loss: Callable[..., Tensor],
    epochs: int,
    rate: float,
    description: str,
    saved: Path,
) -> None:
    """Trains a network with AdamW, and leaves it in evaluation mode.

    Args:
        network: The network to train in place.
        items: Returns the examples. It is called once for each epoch.
        loss: Returns a batch's loss. It gets one argument for each field of the examples, as a list.
        epochs: The number of passes over the examples.
        rate: The peak learning rate.
        description: The label of the progress bar.
        saved: The checkpoint file. Interrupted training resumes from it, and reaches the same weights.
    """
    rng = random.Random(0)
    network.train()
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    restored_progress = _restore_checkpoint(saved, network, optimizer)
    saved_at = time.monotonic()
    with waiting(description, epochs) as update_bar:
        for epoch in range(epochs):
            batches, batch_words = _shuffled_batches(list(items()), rng)
            for number, batch in enumerate(batches):
                progress = (epoch + number / len(batches)) / epochs
                if progress <= restored_progress:
                    continue
                optimizer.param_groups[0]["lr"] = rate * _rate_factor(progress)
                optimizer.zero_grad()
                # A rare length makes a small batch, whose mean loss must count for less.
                batch_weight = len(batch) * len(batch[0][0]) / batch_words
                fields = [list(field) for field in zip(*batch, strict=True)]
                (batch_weight * loss(*fields)).backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimizer.step()
                update_bar(completed=progress * epochs)
                if time.monotonic() - saved_at >= SAVE_SECONDS:
                    _save_checkpoint(saved, network, optimizer, progress)
                    saved_at = time.monotonic()
    network.eval()
    _save_checkpoint(saved, network, optimizer, 1.0)


def _shuffled_batches(examples: list[ExampleT], rng: random.Random) -> tuple[list[list[ExampleT]], int]:
    """Returns an epoch's batches, and the number of words in a full batch."""
    rng.shuffle(examples)
    total_words = sum(len(example[0]) for example in examples)
    batch_words = min(MAX_BATCH_WORDS, max(MIN_BATCH_WORDS, total_words // BATCHES_PER_EPOCH))
    batches = list(batches_by_length(examples, batch_words))
    rng.shuffle(batches)
    return batches, batch_words


def _rate_factor(progress: float) -> float:
    """Returns the share of the peak learning rate: a short warm-up, a plateau, and a linear decay to 0."""
    return min(0.05 + 40 * progress, 1.0, 1.4 * (1 - progress))


def _save_checkpoint(
    path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer, progress: float
) -> None:
    """Writes the checkpoint if it can. Training goes on without it if the disk is full or read-only."""
    with suppress(OutputError), atomically(path) as scratch, scratch.open("wb") as file:
        torch.save([network.state_dict(), optimizer.state_dict(), torch.get_rng_state(), progress], file)


def _restore_checkpoint(path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> float:
    """Loads the checkpoint, and returns the progress (0 to 1) at its last batch, or -1 if there is none."""
    if not path.exists():
        return -1.0
    with naming(path):
        weights, optimizer_state, rng_state, progress = torch.load(path, weights_only=True)
    network.load_state_dict(weights)
    optimizer.load_state_dict(optimizer_state)
    torch.set_rng_state(rng_state)
    return progress


def weights_to_text(network: torch.nn.Module) -> str:
    """Returns the weights as text for a task's JSON: safetensors at half precision, in base 64."""
    half_weights = {name: weight.half() for name, weight in network.state_dict().items()}
    return base64.b64encode(safetensors.torch.save(half_weights)).decode()


def load_weights_from_text(network: torch.nn.Module, text: str) -> None:
    """Loads into `network` the weights that `weights_to_text` encoded."""
    network.load_state_dict(safetensors.torch.load(base64.b64decode(text)))

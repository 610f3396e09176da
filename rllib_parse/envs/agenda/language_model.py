"""A frozen causal language model, and the forward passes that run texts through it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby, takewhile
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from rllib_parse.envs.agenda.options import GPT2, GPT2_REVISION
from rllib_parse.nn.pretrained import pretrained
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked

GPT2_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
FIRST_PASS, LONGEST_PASS = 16, 4096  # In pieces. Most sentences fit the first.
ROWS = 8  # So many texts share each of their first passes.
BATCHED, BATCHED_WITH_CACHE = 32, 64  # The pieces that those passes cover.
CHUNK = 128  # The pieces that each later pass adds to a cache.
SEPARATORS = ("<|endoftext|>", "<|end_of_text|>")  # What stood between the documents of pretraining.
CHAT_TOKENS = ("<|im_start|>", "<|im_end|>", "<|eot_id|>", "<start_of_turn>", "<end_of_turn>", "<|end|>")
# From pieces [texts, length], a count and the keywords of transformers' cache, to transformers' output. Its
# first entry is [texts, at least that count, size], and ends at the last piece.
Network = Callable[..., Any]


class Pass(NamedTuple):
    """A forward pass that gives the outputs of a text's pieces from `start` up to `stop`."""

    start: int
    stop: int
    dropped: int  # The pieces after the text's opening that are no longer in the window.
    rows: int


def model_folder(name: str) -> str:
    """What to load for a model's name. For GPT-2, that is the folder of one revision."""
    from transformers.utils import cached_file

    if name != GPT2:
        return name
    try:
        paths = [cached_file(GPT2, file, revision=GPT2_REVISION) for file in GPT2_FILES]
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load the language model {name!r}: {cause}") from error
    return str(Path(str(paths[0])).parent)


@torch.no_grad()
def _sees_ahead(model: nn.Module) -> bool:
    first, second = (model(torch.tensor([[5, 6, last]]), use_cache=False)[0][0, :2] for last in (7, 8))
    return not torch.allclose(first, second, rtol=1e-5, atol=1e-4)


@torch.no_grad()
def _resumes_from_cache(model: nn.Module) -> bool:
    """Whether the model caches the keys and values of plain attention, and is exact when it uses them."""
    from transformers.cache_utils import DynamicLayer

    pieces = torch.tensor([[5, 6, 7, 8]])
    try:
        past = model(pieces[:, :2], use_cache=True).cache
        if {type(layer) for layer in past.layers} != {DynamicLayer}:
            return False
        resumed = model(pieces[:, 2:], use_cache=True, cache=past)[0]
    except Exception:  # Each architecture that has no such cache fails in its own way.
        return False
    return torch.allclose(resumed, model(pieces, use_cache=False)[0][:, 2:], rtol=1e-4, atol=1e-4)


def _opening_of(tokenizer: Any, embeddings: int) -> list[int]:
    """The pieces that stand before a plain text: the tokeniser's own, or else one that parts documents.

    An instruction-tuned model may name the token of a chat's turn as its first or last, and that is not one.
    """
    encoding = tokenizer("a", return_special_tokens_mask=True)
    if added := len(list(takewhile(bool, encoding["special_tokens_mask"]))):
        return encoding["input_ids"][:added]
    vocabulary, template = tokenizer.get_vocab(), str(tokenizer.chat_template)
    separators = [token for token in SEPARATORS if vocabulary.get(token, embeddings) < embeddings]
    token = tokenizer.bos_token or next(iter(separators), tokenizer.eos_token)
    if separators and (token in CHAT_TOKENS or token in template):
        token = separators[0]
    return [vocabulary[token]] if token else []


class LanguageModel:
    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self.tokenizer, self.model = pretrained(
                model_folder(name), "AutoModelForCausalLM", "language model"
            )
        except (SafetensorError, RuntimeError) as error:
            raise InputError(f"{name}: its weights are damaged: {str(error).splitlines()[0]}") from error
        if _sees_ahead(self.model):
            raise InputError(
                f"{name} sees later words, as masked language models do. Give a causal one, such as gpt2"
            )
        self.has_cache = _resumes_from_cache(self.model)
        self.embeddings = len(self.model.get_input_embeddings().weight)
        self.opening = _opening_of(self.tokenizer, self.embeddings)
        if not self.opening:
            raise InputError(f"{name} has no token that starts or ends a text")
        self.config = self.model.config.get_text_config()
        self._check_embedded(self.opening, "the token that starts a text")
        limits = (getattr(self.config, key, None) for key in ("max_position_embeddings", "max_seq_len"))
        self.window = min([LONGEST_PASS, *(limit for limit in limits if limit and limit > 0)])

    def _check_embedded(self, pieces: Sequence[int], role: str) -> None:
        if (highest := max(pieces)) >= self.embeddings:
            token = self.tokenizer.convert_ids_to_tokens(highest)
            raise InputError(
                f"{self.name}: {role}, {token!r}, is not among the model's {self.embeddings:,} embeddings"
            )

    def run(
        self, network: Network, texts: Sequence[list[int]], opening: int
    ) -> Iterator[tuple[int, int, Tensor]]:
        """Yields a text's number, a place in it, and the outputs from there on, until all are covered.

        The shape of the pass that gives a piece depends only on its place, so not even rounding depends on
        later words or on other texts. Past the window, a pass has the text's first `opening` pieces and at
        least half a window of context.
        """
        for pieces in texts:
            self._check_embedded(pieces, "a token of the text")
        order = sorted(range(len(texts)), key=lambda number: len(texts[number]))
        for first in tracked(range(0, len(order), ROWS), "Running the language model"):
            numbers = order[first : first + ROWS]
            passes = self._passes(len(texts[numbers[-1]]))
            for (rows, _), linked in groupby(passes, attrgetter("rows", "dropped")):
                linked_passes = list(linked)
                for place in range(0, len(numbers), rows):
                    batch = {number: texts[number] for number in numbers[place : place + rows]}
                    yield from self._run_linked(network, batch, linked_passes, opening)

    def _passes(self, length: int) -> Iterator[Pass]:
        """Covers so many pieces. With no cache, a pass repeats those before it, so their lengths double."""
        start, window_end = 0, self.window
        batched = min(self.window, BATCHED_WITH_CACHE if self.has_cache else BATCHED)
        while start < length:
            if start == window_end:
                window_end += self.window // 2
            if not self.has_cache:
                stop = max(FIRST_PASS, 2 * start)
            elif start < batched:
                stop = start + FIRST_PASS
            else:
                stop = start - start % CHUNK + CHUNK
            stop = min(stop, window_end)
            yield Pass(start, stop, window_end - self.window, ROWS if stop <= batched else 1)
            start = stop

    def _run_linked(
        self, network: Network, texts: dict[int, list[int]], passes: list[Pass], opening: int
    ) -> Iterator[tuple[int, int, Tensor]]:
        """As `run`, for passes that have the same rows and window, so that each can use the last's cache."""
        caching: dict[str, Any] = {"use_cache": self.has_cache}
        cached = 0  # In pieces.
        for start, stop, dropped, rows in passes:
            if all(len(pieces) <= start for pieces in texts.values()):
                return
            padded = torch.full((rows, stop - dropped), self.opening[0])
            for row, pieces in enumerate(texts.values()):
                visible = pieces[:opening] + pieces[opening + dropped : stop]
                padded[row, : len(visible)] = torch.tensor(visible)
            with torch.no_grad():
                output = network(padded[:, cached:], stop - start, **caching)
            if self.has_cache:
                caching["cache"], cached = output.cache, stop - dropped
            for row, (number, pieces) in enumerate(texts.items()):
                if len(pieces) > start:
                    yield number, start, output[0][row, start - stop :][: len(pieces) - start]


@cache
def language_model(name: str) -> LanguageModel:
    return LanguageModel(name)

"""A frozen causal language model: loading it, its forward passes, and its surprisal at each word of a text.

A *piece* is one of the model's own subword tokens, as opposed to a treebank's token or a word.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, groupby, takewhile
from operator import attrgetter, eq
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from rllib_parse.data.tokens import straightened
from rllib_parse.envs.agenda.options import GPT2, GPT2_REVISION
from rllib_parse.nn.pretrained import pretrained
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

GPT2_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
BATCH_ROWS = 8  # The texts that share each of their first passes.
# These lengths are in pieces.
FIRST_PASS = 16  # Most sentences fit in it.
BATCHED_LENGTH = 32  # How far into a text the shared passes go.
BATCHED_LENGTH_WITH_CACHE = 64
CHUNK = 128  # What each later pass adds to a key-value cache.
MAX_WINDOW = 4096
SEPARATORS = ("<|endoftext|>", "<|end_of_text|>")  # What stood between the documents of pretraining.
CHAT_TOKENS = ("<|im_start|>", "<|im_end|>", "<|eot_id|>", "<start_of_turn>", "<end_of_turn>", "<|end|>")
SPACES = ("\u0120", "\u2581", " ")  # How tokenisers mark a piece that begins a word.


class ForwardOutput(Protocol):
    """A transformers model's output. Its first entry is the logits or the hidden states."""

    cache: object

    def __getitem__(self, index: int) -> Tensor: ...


class Forward(Protocol):
    """Runs a model, or a part of it, on `pieces` [texts, length], with transformers' keywords for caching.

    The output's first entry is [texts, at least `count`, size], and ends at the last piece.
    """

    def __call__(self, pieces: Tensor, count: int, **cache_options: object) -> ForwardOutput: ...


class Pass(NamedTuple):
    """A forward pass that gives the outputs of a text's pieces from `start` up to `stop`."""

    start: int
    stop: int
    dropped: int  # The pieces after the text's prefix that have left the window.
    rows: int  # The batch size. Rows that no text fills are padding.


class Surprisals(NamedTuple):
    """The surprisal in bits of each of a text's words."""

    corrected: list[float]  # With the cost of each word's end.
    uncorrected: list[float]  # The plain sum over each word's pieces.


class LanguageModel:
    """A causal language model and its tokeniser. It raises `InputError` if the model cannot be used.

    Attributes:
        has_cache: Whether a pass can continue from the keys and values of the one before.
        prefix: The pieces that stand before every text.
        window: The most pieces that one pass can see.
    """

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
        self.embedding_count = len(self.model.get_input_embeddings().weight)
        self.prefix = _text_prefix(self.tokenizer, self.embedding_count)
        if not self.prefix:
            raise InputError(f"{name} has no token that starts or ends a text")
        self.config = self.model.config.get_text_config()
        self._check_embedded(self.prefix, "the token that starts a text")
        limits = (getattr(self.config, key, None) for key in ("max_position_embeddings", "max_seq_len"))
        self.window = min([MAX_WINDOW, *(limit for limit in limits if limit and limit > 0)])

    def run(
        self, forward: Forward, texts: Sequence[list[int]], prefix_length: int
    ) -> Iterator[tuple[int, int, Tensor]]:
        """Runs `forward` over texts of pieces, and yields the outputs of each text in consecutive parts.

        The shape of the pass that covers a piece depends only on the piece's position, so not even rounding
        depends on later words or on other texts. Past the window, a pass sees the text's first
        `prefix_length` pieces and at least half a window of context.

        Yields:
            A text's index, a position in it, and the outputs [pieces, size] from that position on.
        """
        for pieces in texts:
            self._check_embedded(pieces, "a token of the text")
        by_length = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        for start in tracked(range(0, len(by_length), BATCH_ROWS), "Running the language model"):
            indices = by_length[start : start + BATCH_ROWS]
            passes = self._plan_passes(len(texts[indices[-1]]))
            for (rows, _), group in groupby(passes, attrgetter("rows", "dropped")):
                chain = list(group)
                for offset in range(0, len(indices), rows):
                    batch = {index: texts[index] for index in indices[offset : offset + rows]}
                    yield from self._run_chain(forward, batch, chain, prefix_length)

    def _check_embedded(self, pieces: Sequence[int], role: str) -> None:
        """Raises `InputError` if the tokeniser gave a piece that the model has no embedding for."""
        highest = max(pieces)
        if highest >= self.embedding_count:
            token = self.tokenizer.convert_ids_to_tokens(highest)
            raise InputError(
                f"{self.name}: {role}, {token!r}, is not among the model's "
                f"{self.embedding_count:,} embeddings"
            )

    def _plan_passes(self, length: int) -> Iterator[Pass]:
        """Yields the passes that cover a text of that many pieces.

        With no cache, a pass repeats the work of those before it, so their lengths double.
        """
        batched_length = min(self.window, BATCHED_LENGTH_WITH_CACHE if self.has_cache else BATCHED_LENGTH)
        window_end = self.window
        start = 0
        while start < length:
            if start == window_end:
                window_end += self.window // 2
            if not self.has_cache:
                stop = max(FIRST_PASS, 2 * start)
            elif start < batched_length:
                stop = start + FIRST_PASS
            else:
                stop = start - start % CHUNK + CHUNK
            stop = min(stop, window_end)
            rows = BATCH_ROWS if stop <= batched_length else 1
            yield Pass(start, stop, window_end - self.window, rows)
            start = stop

    def _run_chain(
        self, forward: Forward, texts: dict[int, list[int]], passes: list[Pass], prefix_length: int
    ) -> Iterator[tuple[int, int, Tensor]]:
        """Yields as `run` does, for passes with the same rows and window, which can share a cache."""
        cache_options: dict[str, object] = {"use_cache": self.has_cache}
        cached_length = 0
        for start, stop, dropped, rows in passes:
            if all(len(pieces) <= start for pieces in texts.values()):
                return
            padded = torch.full((rows, stop - dropped), self.prefix[0])
            for row, pieces in enumerate(texts.values()):
                visible = pieces[:prefix_length] + pieces[prefix_length + dropped : stop]
                padded[row, : len(visible)] = torch.tensor(visible)
            count = stop - start
            with torch.no_grad():
                output = forward(padded[:, cached_length:], count, **cache_options)
            if self.has_cache:
                cache_options["cache"] = output.cache
                cached_length = stop - dropped
            for row, (index, pieces) in enumerate(texts.items()):
                if len(pieces) > start:
                    yield index, start, output[0][row, -count:][: len(pieces) - start]


@cache
def language_model(name: str) -> LanguageModel:
    """Returns the model with this name or folder, which is loaded once in a process."""
    return LanguageModel(name)


def model_folder(name: str) -> str:
    """Returns what to load for a model's name: the folder of the pinned revision for GPT-2, else the name."""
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
    """Returns whether the outputs at two pieces change with the piece after them."""
    first, second = (model(torch.tensor([[5, 6, last]]), use_cache=False)[0][0, :2] for last in (7, 8))
    return not torch.allclose(first, second, rtol=1e-5, atol=1e-4)


@torch.no_grad()
def _resumes_from_cache(model: nn.Module) -> bool:
    """Returns whether the model caches the keys and values of plain attention, and is exact with them."""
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


def _text_prefix(tokenizer: "PreTrainedTokenizerBase", embedding_count: int) -> list[int]:
    """Returns the pieces to put before a plain text: those that the tokeniser adds, or else a separator.

    An instruction-tuned model may name a chat turn's marker as its first or last token. A separator of
    documents is then used in its place.
    """
    encoding = tokenizer("a", return_special_tokens_mask=True)
    added_count = len(list(takewhile(bool, encoding["special_tokens_mask"])))
    if added_count:
        return encoding["input_ids"][:added_count]
    vocabulary = tokenizer.get_vocab()
    separators = [token for token in SEPARATORS if vocabulary.get(token, embedding_count) < embedding_count]
    token = tokenizer.bos_token or next(iter(separators), tokenizer.eos_token)
    if separators and (token in CHAT_TOKENS or token in str(tokenizer.chat_template)):
        token = separators[0]
    return [vocabulary[token]] if token else []


def surprisals(model: LanguageModel, texts: Sequence[Sequence[str]]) -> list[list[float]]:
    """Returns the corrected surprisal in bits of each word of each text. See `word_surprisals`."""
    return [bits.corrected for bits in word_surprisals(model, texts)]


def word_surprisals(model: LanguageModel, texts: Sequence[Sequence[str]]) -> list[Surprisals]:
    """Returns the surprisal of each word of each text, given the words before it.

    Each word comes with its leading space, if it has one. That space says that the word before has ended, so
    the correction moves its cost to that word (Pimentel and Meister, 2024).
    """
    encodings = [_encode_words(model, list(map(straightened, words))) for words in texts]
    next_log_probs, boundary_log_probs = _piece_log_probs(model, [pieces for pieces, _ in encodings])
    by_text = []
    for index, (words, (_, ends)) in enumerate(zip(texts, encodings, strict=True)):
        # A word is not known to have ended where the next follows with no space.
        has_ended = [True, *(word.startswith(" ") for word in words[1:]), True][: len(ends)]
        # The log-probability of the text up to the end of its prefix, and then of each word.
        uncorrected = np.append(0, next_log_probs[index].cumsum())[ends]
        corrected = uncorrected + boundary_log_probs[index][ends] * has_ended
        bits = (np.diff(-log_probs) / math.log(2) for log_probs in (corrected, uncorrected))
        by_text.append(Surprisals(*(values.tolist() for values in bits)))
    return by_text


def _piece_log_probs(
    model: LanguageModel, texts: Sequence[list[int]]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Returns two log-probabilities after each piece of each text: of the next piece, and of a word's end."""

    def forward(pieces: Tensor, count: int, **cache_options: object) -> ForwardOutput:
        return model.model(pieces, logits_to_keep=count, **cache_options)

    next_log_probs = [np.zeros(len(pieces)) for pieces in texts]
    boundary_log_probs = [np.zeros(len(pieces)) for pieces in texts]
    prefix_length = len(model.prefix)
    for index, start, logits in model.run(forward, texts, prefix_length):
        pieces = texts[index]
        may_follow_word, is_unspaced = _boundary_masks(model, logits.shape[1])
        for position, row in enumerate(logits, start):
            log_probs = row.log_softmax(0)
            next_piece = pieces[min(position + 1, len(pieces) - 1)]
            # A first word with no leading space is conditioned on having none.
            starts_unspaced = position == prefix_length - 1 and is_unspaced[next_piece]
            is_boundary = is_unspaced if starts_unspaced else may_follow_word
            next_log_probs[index][position] = log_probs[next_piece]
            boundary_log_probs[index][position] = log_probs[is_boundary].logsumexp(0)
    return next_log_probs, boundary_log_probs


def _encode_words(model: LanguageModel, words: Sequence[str]) -> tuple[list[int], np.ndarray]:
    """Encodes a text whole, after the model's prefix.

    Returns the pieces, and [1 + words] positions: of the prefix's last piece, and then of each word's.
    """
    text = "".join(words)
    word_stops = list(accumulate(map(len, words)))  # In characters.
    options = {"add_special_tokens": False, "split_special_tokens": True}
    if model.tokenizer.is_fast:
        encoding = model.tokenizer(text, return_offsets_mapping=True, **options)
        pieces = encoding["input_ids"]
        # A piece belongs to the word in which it begins. A lone space may be given no width, at its end.
        piece_starts = [
            start - 1 if 0 < start == stop else start for start, stop in encoding["offset_mapping"]
        ]
        piece_counts = np.searchsorted(piece_starts, word_stops).tolist()
    else:  # A tokeniser that is written in Python gives no offsets.
        pieces = model.tokenizer.encode(text, **options)
        piece_counts = [
            _common_prefix_length(pieces, model.tokenizer.encode(text[:stop], **options))
            for stop in word_stops
        ]
    return model.prefix + pieces, np.array([0, *piece_counts]) + len(model.prefix) - 1


def _common_prefix_length(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


@cache
def _boundary_masks(model: LanguageModel, size: int) -> tuple[Tensor, Tensor]:
    """Returns two masks [size] of pieces: those that may follow a whole word, and those with no space."""
    vocabulary = {token: piece for token, piece in model.tokenizer.get_vocab().items() if piece < size}
    is_spaced = torch.zeros(size, dtype=torch.bool)
    is_spaced[[piece for token, piece in vocabulary.items() if token.startswith(SPACES)]] = True
    may_follow_word = is_spaced.clone() if is_spaced.any() else ~is_spaced  # Not all tokenisers mark spaces.
    endings = (model.tokenizer.eos_token or model.tokenizer.bos_token, *SEPARATORS)
    may_follow_word[[vocabulary[token] for token in endings if token in vocabulary]] = True
    return may_follow_word, ~is_spaced

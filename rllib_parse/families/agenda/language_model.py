"""A frozen causal language model, run by the plain forward passes that every such model supports."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from rllib_parse.families.agenda.options import GPT2, GPT2_REVISION
from rllib_parse.models.pretrained import pretrained
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked

GPT2_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
FIRST_PASS, LONGEST_PASS = 16, 4096  # In pieces. Most sentences fit the first.
ROWS, BATCHED = 8, 32  # So many texts share each pass of up to so many pieces.
SEPARATORS = ("<|endoftext|>", "<|end_of_text|>")  # What stood between the documents of pretraining.
CHAT_TOKENS = ("<|im_start|>", "<|im_end|>", "<|eot_id|>", "<start_of_turn>", "<end_of_turn>", "<|end|>")
# From pieces [texts, length] and a count, to the outputs [texts, count, size] at the last so many pieces.
Network = Callable[[Tensor, int], Tensor]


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

        A text's passes double in length, and each gives the outputs that the one before did not. So the shape
        of the pass that gives a piece depends only on its place, and not even rounding depends on later words
        or on other texts. Past the window, a pass has the text's first `opening` pieces and half a window of
        context.
        """
        for pieces in texts:
            self._check_embedded(pieces, "a token of the text")
        order = sorted(range(len(texts)), key=lambda number: len(texts[number]))
        for first in tracked(range(0, len(order), ROWS), "Running the language model"):
            start = 0
            while numbers := [number for number in order[first : first + ROWS] if len(texts[number]) > start]:
                length = min(max(FIRST_PASS, 2 * start), self.window)
                stop = length if start < self.window else start + self.window // 2
                rows = ROWS if length <= BATCHED else 1
                for batch in (numbers[place : place + rows] for place in range(0, len(numbers), rows)):
                    padded = torch.full((rows, length), self.opening[0])
                    for row, number in enumerate(batch):
                        pieces = texts[number][:opening] + texts[number][stop - length + opening : stop]
                        padded[row, : len(pieces)] = torch.tensor(pieces)
                    with torch.no_grad():
                        outputs = network(padded, stop - start)
                    for row, number in enumerate(batch):
                        yield number, start, outputs[row, : len(texts[number]) - start]
                start = stop


@cache
def language_model(name: str) -> LanguageModel:
    return LanguageModel(name)

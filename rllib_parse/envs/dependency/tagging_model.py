"""The parser for raw text: two BiLSTM layers, of which the lower also learns to tag."""

from collections.abc import Mapping
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.options import option
from rllib_parse.core.packed import Packed, offsets_of
from rllib_parse.envs.dependency.model import ContextModel
from rllib_parse.envs.dependency.pretrained_vectors import CODES_PER_UNIT, ZERO_CODE
from rllib_parse.envs.dependency.vocabulary import FEATURES, ROOT, UNKNOWN, Vocabulary
from rllib_parse.nn.cells import LSTMCell, schedule
from rllib_parse.nn.transfer import Arrays, upload
from rllib_parse.utils.errors import InputError

# The columns that raw text lacks. Of the training sentences that show any, each is hidden in this share, so
# that training also meets files with UPOS alone, and files with both tags but no morphology.
TAG_COLUMNS = {"upos": 0.0, "xpos": 0.1, **dict.fromkeys(("lemma", "features", *FEATURES), 0.175)}
PREDICTED_COLUMNS = ("upos", "xpos", *FEATURES)
TAG_LOSS_WEIGHT = 0.1


class TaggingOptions(ModelOptions):
    """The options of the tagging model."""

    untagged_share: float = option(
        0.6, "The share of training sentences whose tags are hidden. Less suits tagged input.", ge=0, le=1
    )


class _WithLoss(torch.autograd.Function):
    """Passes a tensor on, and adds a loss to whatever is backpropagated through it.

    The loss is thus part of the model's own output. Every learner descends it, even one of RLlib's, and
    `DistributedDataParallel` finds its weights.
    """

    @staticmethod
    def forward(context: object, tensor: Tensor, loss: Tensor) -> Tensor:
        return tensor.view_as(tensor)

    @staticmethod
    def backward(context: object, *output_grads: Tensor) -> tuple[Tensor, Tensor]:
        return output_grads[0], output_grads[0].new_ones(())


class BiLSTM(nn.Module):
    """A bidirectional LSTM layer over concatenated sentences, with `size` units in each direction."""

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.gates = nn.ModuleDict({name: nn.Linear(input_size, 4 * size) for name in ("onward", "reverse")})
        self.cells = nn.ModuleDict({name: LSTMCell(size) for name in self.gates})

    def forward(self, vectors: Tensor, plans: Arrays) -> Tensor:
        """Maps `vectors` [words, input_size] to [words, 2 * size]. `plans` are those of `_reading_plans`."""
        outputs = []
        for name, cell in self.cells.items():
            states, _ = cast(LSTMCell, cell).run(self.gates[name](vectors), plans[name])
            outputs.append(states.index_select(0, plans[name]["by_word"]))
        return torch.cat(outputs, 1)


def _reading_plans(sizes: np.ndarray) -> Arrays:
    """Returns each direction's `schedule`, with `by_word`: the row of each word in the cell's output."""
    offsets = offsets_of(sizes)
    plans = {"onward": schedule(offsets[:-1], sizes, 1), "reverse": schedule(offsets[1:] - 1, sizes, -1)}
    return {name: plan | {"by_word": len(sizes) + plan["rows"].argsort()} for name, plan in plans.items()}


class TaggingModel(ContextModel):
    """A parser that needs no tags, and uses those that a sentence has.

    The lower layer reads only the words' spelling and any pretrained vectors, and learns to predict their
    tags. The upper layer reads the lower, with the sentence's own tags, which training often hides. The
    parser thus gets the tagger's hidden states, and never has to trust a wrong tag (Zhang and Weiss, 2016).
    """

    options_class = TaggingOptions
    symbol_size = 96
    symbol_scale = 0.1
    window = ("s0", "s1", "s2", "b0", "b1")
    neighbours = ()
    reads_vectors = True

    def __init__(self, vocabulary: Vocabulary, options: TaggingOptions) -> None:
        if not vocabulary.spelling:
            raise InputError("the encoder 'tagging' reads the words' spelling: add --raw-text")
        size = max(1, options.hidden_size // 2)
        super().__init__(vocabulary, options, word_size=2 * size)
        self.symbol_columns = columns = vocabulary.symbol_columns
        self.spelling_columns = [index for index, name in enumerate(columns) if name not in TAG_COLUMNS]
        self.tag_columns = [columns.index(name) for name in TAG_COLUMNS]
        self.hidden_shares: Tensor
        shares = options.untagged_share + (1 - options.untagged_share) * torch.tensor([*TAG_COLUMNS.values()])
        self.register_buffer("hidden_shares", shares, persistent=False)
        self.lower = BiLSTM(self.symbol_size + vocabulary.vector_size, size)
        self.upper = BiLSTM(2 * size + self.symbol_size, size)

        self.tag_ids = {name: vocabulary.ids_by_column[name] for name in PREDICTED_COLUMNS}
        tags = tuple(f"{name} {value}" for name, ids in self.tag_ids.items() for value in ids)
        self.tag_output = nn.Linear(2 * size, len(tags))
        self.symbol_axes |= dict.fromkeys(("tag_output.weight", "tag_output.bias"), (0, tags))

    def encode_sentences(self, words: np.ndarray, sizes: np.ndarray) -> Tensor:
        inputs = self._inputs(words, sizes)
        lower_states = self._lower_states(inputs)
        tags = inputs["tags"]
        is_shown = tags != UNKNOWN
        if self.training:
            tag_loss = TAG_LOSS_WEIGHT * self._tagging_loss(lower_states, inputs["targets"])
            lower_states = _WithLoss.apply(lower_states, tag_loss)
            draws = torch.rand(len(sizes), 1, device=tags.device).index_select(0, inputs["sentences"])
            is_shown &= draws >= self.hidden_shares
        tag_vectors = self.dropped(self.embed_symbols(tags, is_shown.float()))
        return self.dropped(self.upper(torch.cat([lower_states, tag_vectors], 1), inputs["plans"]))

    @torch.no_grad()
    def predict_tags(self, observations: Packed[np.ndarray]) -> dict[str, list[str]]:
        """Returns the likeliest `upos` and `xpos` of every row of the batch's words, the roots included."""
        words = observations.sequences["words"]
        logits = self.eval()._tag_logits(self._lower_states(self._inputs(words.values, words.sizes)))
        return {
            name: np.array(list(self.tag_ids[name]), object)[logits[name].argmax(1).cpu().numpy()].tolist()
            for name in ("upos", "xpos")
        }

    def _inputs(self, words: np.ndarray, sizes: np.ndarray) -> Arrays:
        """Divides the words' columns by their use, and moves them to the device."""
        symbols = words[:, : len(self.symbol_columns)].astype(np.int64)
        targets = {}  # Each tag's position among its column's values, or -1 for the root and a missing tag.
        for name, ids in self.tag_ids.items():
            column = symbols[:, self.symbol_columns.index(name)]
            targets[name] = np.where(column > ROOT, column - next(iter(ids.values())), -1)
        codes = words[:, len(self.symbol_columns) :].astype(np.float32)
        arrays = {
            "spelling": symbols.take(self.spelling_columns, 1),
            "vectors": (codes - ZERO_CODE) / (2 * CODES_PER_UNIT),
            "tags": symbols.take(self.tag_columns, 1),
            "targets": targets,
            "sentences": np.repeat(np.arange(len(sizes)), sizes),
            "plans": _reading_plans(sizes),
        }
        return upload(arrays, self.device)

    def _lower_states(self, inputs: Arrays) -> Tensor:
        vectors = torch.cat([self.embed_symbols(inputs["spelling"]), inputs["vectors"]], 1)
        return self.dropped(self.lower(self.dropped(vectors), inputs["plans"]))

    def _tag_logits(self, lower_states: Tensor) -> dict[str, Tensor]:
        parts = self.tag_output(lower_states).split([len(ids) for ids in self.tag_ids.values()], 1)
        return dict(zip(self.tag_ids, parts, strict=True))

    def _tagging_loss(self, lower_states: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        """Returns the cross-entropy for a word, summed over `PREDICTED_COLUMNS`."""
        losses = [
            functional.cross_entropy(logits, targets[name], ignore_index=-1, reduction="sum")
            for name, logits in self._tag_logits(lower_states).items()
        ]
        return torch.stack(losses).sum() / max(1, len(lower_states))

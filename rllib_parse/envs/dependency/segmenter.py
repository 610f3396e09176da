"""Splits raw text into sentences, tokens and words, as a treebank does.

Text is first cut into *pieces*: runs of letters, runs of digits, and single other characters. A small BiLSTM
then says of each piece whether a token or a sentence ends there.
"""

import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path

import regex
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.data.tokens import shape_of, straightened
from rllib_parse.envs.dependency.conllu import Block, Token
from rllib_parse.envs.dependency.multiword import WordSplitter
from rllib_parse.nn.fitting import fit, load_weights_from_text, weights_to_text
from rllib_parse.utils.cache import resumed
from rllib_parse.utils.types import Json

INSIDE, TOKEN_END, SENTENCE_END = range(3)  # What the network says of a piece.
# Scripts that have no spaces between words, so that each character must be a piece.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# A piece, and the white space after it. Invisible characters stay with the piece that they follow.
_PIECE = regex.compile(rf"([[\p{{L}}\p{{M}}\p{{Cf}}]--[{_UNSPACED}]]+|\d+|\X)(\s*)", regex.VERSION1)
# With fewer tokens that no space follows, a treebank shows too little of how its text was written.
MIN_UNSPACED_TOKENS = 200
WINDOW = 50  # The pieces in one training example.
EPOCHS, RATE, SIZE, DROPOUT = 8, 6e-3, 64, 0.2

Piece = tuple[str, str]  # Its text, and the white space after it.
PARAGRAPH_EDGE: Piece = ("", " ")


def _pieces(text: str) -> list[Piece]:
    return _PIECE.findall(text.strip())


def _symbols(piece: Piece) -> tuple[str, ...]:
    text = straightened(piece[0])
    shape = shape_of(text)
    return (
        f"form {text.lower()}",
        f"last3 {text[-3:].lower()}",
        f"shape {shape}",
        f"length {min(len(text), 5)} {text[:1].isupper()} {text.isdigit()}",
        f"space {bool(piece[1])}",
    )


class BoundaryNetwork(nn.Module):
    """Scores `INSIDE`, `TOKEN_END` and `SENTENCE_END` for each piece."""

    def __init__(self, symbols: Sequence[str]) -> None:
        super().__init__()
        self.symbol_ids = {symbol: index for index, symbol in enumerate(symbols, 1)}  # 0 is for the unknown.
        self.embeddings = nn.Parameter(0.1 * torch.randn(1 + len(symbols), SIZE))
        self.lstm = nn.LSTM(SIZE, SIZE, num_layers=2, batch_first=True, bidirectional=True, dropout=DROPOUT)
        self.output = nn.Linear(2 * SIZE, 3)

    def encode(self, pieces: Sequence[Piece]) -> Tensor:
        """Returns the ids of the pieces' symbols, [pieces, symbols]."""
        ids = {piece: [self.symbol_ids.get(symbol, 0) for symbol in _symbols(piece)] for piece in set(pieces)}
        return torch.tensor([ids[piece] for piece in pieces])

    def forward(self, ids: Tensor) -> Tensor:
        """Maps `ids` [sequences, pieces, symbols] to logits [sequences, pieces, 3]."""
        vectors = functional.embedding_bag(ids.flatten(0, 1), self.embeddings, mode="sum")
        vectors = functional.dropout(vectors, DROPOUT, self.training).unflatten(0, ids.shape[:2])
        return self.output(self.lstm(vectors)[0])


class Segmenter:
    """A trained segmenter. `stored` is what `train_segmenter` returned."""

    def __init__(self, stored: Json) -> None:
        self.splitter = WordSplitter(**stored["splitter"])
        with torch.random.fork_rng(devices=[]):
            self.network = BoundaryNetwork(stored["symbols"]).eval()
        load_weights_from_text(self.network, stored["weights"])

    @torch.no_grad()
    def sentences(self, paragraph: str) -> list[list[Token]]:
        """Returns the tokens of each sentence of a paragraph. They hold all its text but the white space."""
        pieces = _pieces(" ".join(paragraph.split()))
        if not pieces:
            return []
        pieces[-1] = pieces[-1][0], " "
        ids = self.network.encode([PARAGRAPH_EDGE, *pieces, PARAGRAPH_EDGE])
        boundaries = [*self.network(ids[None])[0, 1:-2].argmax(1).tolist(), SENTENCE_END]
        sentences: list[list[Token]] = [[]]
        form = ""
        for (text, space), boundary in zip(pieces, boundaries, strict=True):
            if boundary == INSIDE:
                form += text + space
                continue
            sentences[-1].append(Token(form + text, self.splitter.words(form + text), bool(space)))
            form = ""
            if boundary == SENTENCE_END:
                sentences.append([])
        return sentences[:-1]


def train_segmenter(blocks: Sequence[Block]) -> Json | None:
    """Trains a segmenter on a treebank's sentences, and returns it as JSON. The result is cached on disk.

    Returns None if the treebank does not record where its text had spaces.
    """
    sentences = [list(_joined_within_pieces(block.tokens())) for block in blocks]
    if sum(not token.has_space_after for tokens in sentences for token in tokens) < MIN_UNSPACED_TOKENS:
        return None
    pieces: list[Piece] = []
    boundaries: list[int] = []
    for block, tokens in zip(blocks, sentences, strict=True):
        if block.starts_paragraph:
            pieces.append(PARAGRAPH_EDGE)
            boundaries.append(SENTENCE_END)
        for token in tokens:
            *inner, (last, _) = _pieces(token.form) or [PARAGRAPH_EDGE]
            pieces += [*inner, (last, " " if token.has_space_after else "")]
            boundaries += [INSIDE] * len(inner) + [TOKEN_END]
        boundaries[-1] = SENTENCE_END
    splitter = WordSplitter.train((token.form, token.words) for tokens in sentences for token in tokens)
    network = resumed(
        "segmenters",
        __file__,
        json.dumps([pieces, boundaries]),
        lambda checkpoints: _fit_network(pieces, boundaries, checkpoints / "network"),
    )
    return network | {"splitter": splitter._asdict()}


def _joined_within_pieces(tokens: Sequence[Token]) -> Iterator[Token]:
    """Joins tokens whose boundary lies inside a piece, as in Latin's `virum` `que`, into multiword tokens."""
    numbers = [0]  # For each token, that of the joined token which it is part of.
    for token, following in pairwise(tokens):
        is_joined = not token.has_space_after and len(_pieces(token.form[-1] + following.form[0])) == 1
        numbers.append(numbers[-1] + (not is_joined))
    for _, pairs in groupby(zip(numbers, tokens, strict=True), key=lambda pair: pair[0]):
        parts = [token for _, token in pairs]
        words = tuple(word for part in parts for word in part.words)
        yield Token("".join(part.form for part in parts), words, parts[-1].has_space_after)


def _fit_network(pieces: Sequence[Piece], boundaries: Sequence[int], checkpoint: Path) -> Json:
    """Trains the network on windows of the pieces, and returns its `symbols` and `weights`."""
    counts = Counter[str]()
    for piece, count in Counter(pieces).items():
        counts.update(dict.fromkeys(_symbols(piece), count))
    symbols = sorted(symbol for symbol, count in counts.items() if count > 2)
    rng = random.Random(0)
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        network = BoundaryNetwork(symbols)
        ids, targets = network.encode(pieces), torch.tensor(boundaries)

        def windows() -> Iterator[tuple[Tensor, Tensor]]:
            for start in range(rng.randrange(WINDOW), len(pieces) - WINDOW, WINDOW):
                yield ids[start : start + WINDOW], targets[start : start + WINDOW]

        def loss(window_ids: list[Tensor], window_targets: list[Tensor]) -> Tensor:
            logits = network(torch.stack(window_ids))
            return functional.cross_entropy(logits.flatten(0, 1), torch.cat(window_targets))

        fit(network, windows, loss, EPOCHS, RATE, "Learning to split text", checkpoint)
    return {"symbols": symbols, "weights": weights_to_text(network)}

"""The built-in translator and the guesser, and their supervised training.

Both are trained before the agent, and then frozen. All the sources of a batch have the same length, so
neither network needs a source mask.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TypedDict

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from rllib_parse.envs.translation.alignment import (
    Pair,
    alignments,
    covered_length,
    final_verbs,
    upcoming_verbs,
)
from rllib_parse.nn.fitting import fit

END, UNKNOWN = range(2)  # The first two ids of every output vocabulary. The decoder also starts from `END`.
RESERVED = ["", "<unknown word>"]  # Their spellings.
PADDING = -100  # The target that torch's losses ignore.

DROPOUT = 0.25
LABEL_SMOOTHING = 0.1
LEARNING_RATE = 4e-3
PREFIX_SHARE = 0.4  # The probability that a training source is cut at a random word.
MAX_TARGET_WORDS = 16_000
MAX_PIECES = 48_000
MAX_GUESSED_WORDS = 2000

LSTMState = tuple[Tensor, Tensor]
Prediction = tuple[int, float]  # A word id and its probability.


class Vocabularies(TypedDict):
    """The word lists and the hidden size that the networks are built from."""

    size: int
    pieces: list[str]  # The subword pieces of source words, which both networks read.
    targets: list[str]  # The translator's output words.
    next_words: list[str]  # The outputs of the guesser's two heads.
    verbs: list[str]


def build_vocabularies(pairs: Sequence[Pair]) -> Vocabularies:
    """Builds the vocabularies of the pairs. A small corpus keeps its rare words, and gets small networks."""
    source_words = [word for source, _ in pairs for word in source]
    target_words = [word for _, target in pairs for word in target]
    pieces = (piece for word in source_words for piece in _subword_pieces(word))
    is_large = len(pairs) > 2000
    min_count = 3 if is_large else 1
    return {
        "size": 256 if is_large else 64,
        "pieces": _most_frequent(pieces, min_count, MAX_PIECES),
        "targets": RESERVED + _most_frequent(target_words, min_count, MAX_TARGET_WORDS),
        "next_words": RESERVED + _most_frequent(source_words, min_count, MAX_GUESSED_WORDS),
        "verbs": RESERVED + final_verbs(source for source, _ in pairs),
    }


def _most_frequent(words: Iterable[str], min_count: int, limit: int) -> list[str]:
    return [word for word, count in Counter(words).most_common(limit) if word and count >= min_count]


def _subword_pieces(word: str) -> tuple[str, str, str, str]:
    """Returns a word, its last two letters and, if it is long, its last five and its first five.

    A German compound is often unseen, while its beginning and its end are not.
    """
    if len(word) <= 5:
        return word, f" -{word[-2:]}", "", ""
    return word, f" -{word[-2:]}", f" -{word[-5:]}", f" {word[:5]}-"


class PieceEncoder:
    """Maps source words to the ids of their subword pieces. A piece that is unknown or absent is 0."""

    def __init__(self, pieces: Sequence[str]) -> None:
        piece_ids = {piece: index for index, piece in enumerate(pieces, 1)}
        self._encode_word = cache(
            lambda word: [piece_ids.get(piece, 0) for piece in _subword_pieces(word.lower())]
        )

    def __call__(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        """Returns the ids of sentences of equal length, [sentences, words, pieces]."""
        return torch.tensor([list(map(self._encode_word, words)) for words in sentences])


def _embedding(count: int, size: int) -> nn.Embedding:
    table = nn.Embedding(count, size)
    nn.init.normal_(table.weight, std=0.1)
    return table


class Translator(nn.Module):
    """An LSTM encoder-decoder with attention, as in Luong, Pham and Manning (2015).

    The output layer shares its weights with the target embeddings.
    """

    def __init__(self, piece_count: int, word_count: int, size: int) -> None:
        super().__init__()
        embedding_size = 3 * size // 4
        self.pieces = _embedding(piece_count, embedding_size)
        self.words = _embedding(word_count, embedding_size)
        self.encoder = nn.LSTM(embedding_size, size // 2, batch_first=True, bidirectional=True)
        self.shortcut = nn.Linear(embedding_size, size)
        self.encoded = nn.LayerNorm(size)
        self.decoder = nn.LSTM(embedding_size, size, batch_first=True)
        self.query = nn.Linear(size, size)
        self.combine = nn.Linear(2 * size, embedding_size)
        self.combined = nn.LayerNorm(embedding_size)
        self.bias = nn.Parameter(torch.zeros(word_count))

    def _dropout(self, values: Tensor) -> Tensor:
        return functional.dropout(values, DROPOUT, self.training)

    def encode(self, source: Tensor) -> tuple[Tensor, LSTMState]:
        """Returns the memory that the decoder attends to, [batch, words, size], and its initial state."""
        vectors = self._dropout(3 * self.pieces(source).sum(2))
        outputs, final_state = self.encoder(vectors)
        # Concatenate the two directions: [2, batch, size / 2] becomes [1, batch, size].
        hidden, cell = (tensor.transpose(0, 1).flatten(1)[None] for tensor in final_state)
        return self.encoded(outputs + 0.3 * self.shortcut(vectors)), (hidden, cell)

    def decode(self, memory: Tensor, state: LSTMState, previous: Tensor) -> tuple[Tensor, LSTMState]:
        """Returns vectors that predict the word after each of `previous` [batch, words], and the state."""
        outputs, state = self.decoder(self._dropout(5 * self.words(previous)), state)
        attention = (self.query(outputs) @ memory.mT * 2 / memory.shape[2] ** 0.5).softmax(2)
        with_context = self._dropout(torch.cat([2 * outputs, attention @ memory], 2))
        return self._dropout(self.combined(functional.gelu(self.combine(with_context)))), state

    def logits(self, vectors: Tensor) -> Tensor:
        return functional.linear(vectors, self.words.weight, self.bias)

    def loss(self, source: Tensor, target: Tensor) -> Tensor:
        """Returns the teacher-forced cross-entropy. Rows of `target` end with `END`, then `PADDING`."""
        previous = functional.pad(target[:, :-1].clamp(min=END), (1, 0))
        vectors, _ = self.decode(*self.encode(source), previous)
        mask = target != PADDING
        return functional.cross_entropy(
            self.logits(vectors[mask]), target[mask], label_smoothing=LABEL_SMOOTHING
        )

    @torch.no_grad()
    def translate(self, source: Tensor, forced_prefix: Sequence[int] = ()) -> list[list[Prediction]]:
        """Decodes each source greedily, and returns the words that follow `forced_prefix`."""
        memory, state = self.encode(source)
        rows = torch.arange(len(source))  # The translations that have not ended.
        translations: list[list[Prediction]] = [[] for _ in rows]
        previous = torch.tensor([END, *forced_prefix]).expand(len(source), -1)
        for _ in range(2 * source.shape[1] + 4 - len(forced_prefix)):
            vectors, state = self.decode(memory, state, previous)
            probs = self.logits(vectors[:, -1]).softmax(1)
            probs[:, UNKNOWN] = 0
            best_probs, best_words = probs.max(1)
            active = (best_words != END).nonzero()[:, 0]
            if not len(active):
                break
            rows, memory, previous = rows[active], memory[active], best_words[active, None]
            state = state[0][:, active], state[1][:, active]
            predictions = zip(best_words[active].tolist(), best_probs[active].tolist(), strict=True)
            for row, prediction in zip(rows.tolist(), predictions, strict=True):
                translations[row].append(prediction)
        return translations


class Guesser(nn.Module):
    """An LSTM over the source so far, with heads for the next word and for the clause's final verb."""

    def __init__(self, piece_count: int, word_count: int, verb_count: int, size: int) -> None:
        super().__init__()
        self.pieces = _embedding(piece_count, size // 2)
        self.reader = nn.LSTM(size // 2, size, batch_first=True)
        self.next_word = nn.Linear(size, word_count)
        self.verb = nn.Linear(size, verb_count)

    def forward(self, source: Tensor) -> Tensor:
        """Returns the hidden state after each word, [batch, words, size]."""
        vectors = functional.dropout(3 * self.pieces(source).sum(2), DROPOUT / 2, self.training)
        states, _ = self.reader(vectors)
        return functional.dropout(2 * states, DROPOUT / 2, self.training)

    def loss(self, source: Tensor, next_words: Tensor, verbs: Tensor) -> Tensor:
        """Returns both heads' cross-entropy. Targets are [batch, words], with `END` where there is none."""
        states = self(source).flatten(0, 1)
        next_word_loss = functional.cross_entropy(self.next_word(states), next_words.flatten())
        return next_word_loss + functional.cross_entropy(self.verb(states), verbs.flatten())

    @torch.no_grad()
    def guess(self, source: Tensor) -> list[tuple[Prediction, Prediction]]:
        """Returns the most likely next word and final verb of each source. `END` stands for no guess."""
        states = self(source)[:, -1]
        return list(zip(_best_guesses(self.next_word(states)), _best_guesses(self.verb(states)), strict=True))


def _best_guesses(logits: Tensor) -> list[Prediction]:
    """Returns each row's best word. It is never `UNKNOWN`, and is `END` only if that is likelier than not."""
    probs = logits.softmax(1)
    probs[:, UNKNOWN] = 0
    probs[:, END] *= probs[:, END] > 0.5
    best_probs, best_words = probs.max(1)
    return list(zip(best_words.tolist(), best_probs.tolist(), strict=True))


def _word_encoder(vocabulary: Sequence[str]) -> Callable[[Iterable[str]], list[int]]:
    word_ids = {word: index for index, word in enumerate(vocabulary)}
    return lambda words: [word_ids.get(word, UNKNOWN) for word in words]


def fit_translator(
    network: Translator, vocabularies: Vocabularies, pairs: Sequence[Pair], epochs: int, checkpoint: Path
) -> None:
    """Trains the translator on whole sentences and on prefixes, since it will be given partial sources.

    In each epoch, some sources are cut short, and their targets are cut to the words that remain aligned.
    """
    rng = random.Random(0)
    encode_sources = PieceEncoder(vocabularies["pieces"])
    encode_target = _word_encoder(vocabularies["targets"])
    pair_alignments = alignments(pairs)

    def epoch_examples() -> Iterator[tuple[Sequence[str], Tensor]]:
        for (source, target), alignment in zip(pairs, pair_alignments, strict=True):
            if rng.random() < PREFIX_SHARE:
                read = rng.randrange(1, len(source) + 1)
                if read < len(source):
                    source, target = source[:read], target[: covered_length(alignment, read)]
            yield source, torch.tensor([*encode_target(target), END])

    def loss(sources: Sequence[Sequence[str]], targets: list[Tensor]) -> Tensor:
        return network.loss(
            encode_sources(sources), pad_sequence(targets, batch_first=True, padding_value=PADDING)
        )

    fit(network, epoch_examples, loss, epochs, LEARNING_RATE, "Training the translator", checkpoint)


def fit_guesser(
    network: Guesser, vocabularies: Vocabularies, pairs: Sequence[Pair], epochs: int, checkpoint: Path
) -> None:
    """Trains the guesser on the sources of the pairs."""
    encode_sources = PieceEncoder(vocabularies["pieces"])
    encode_words = _word_encoder(vocabularies["next_words"])
    encode_verbs = _word_encoder(vocabularies["verbs"])
    known_verbs = frozenset(vocabularies["verbs"])
    examples = [
        (source, [*encode_words(source[1:]), END], encode_verbs(upcoming_verbs(source, known_verbs)))
        for source, _ in pairs
    ]

    def loss(sources: Sequence[Sequence[str]], next_words: list[list[int]], verbs: list[list[int]]) -> Tensor:
        return network.loss(encode_sources(sources), torch.tensor(next_words), torch.tensor(verbs))

    fit(network, lambda: examples, loss, epochs, LEARNING_RATE, "Training the guessers", checkpoint)

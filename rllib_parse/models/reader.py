"""The wide-coverage reader: a GRU over the words read, and a hidden layer for each of `parsing.sites`."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.envs.protocol import Packed, Rows
from rllib_parse.models.cue_inputs import lexicon_vectors, state_views
from rllib_parse.models.encoder import Batch, Memory
from rllib_parse.models.features import weights
from rllib_parse.models.options import ModelOptions
from rllib_parse.models.recurrent import GRUCell
from rllib_parse.models.scorer import Model, Scores
from rllib_parse.models.site_layer import score_sites
from rllib_parse.parsing import sites
from rllib_parse.parsing.closing import closing_candidates
from rllib_parse.parsing.edges import RULE
from rllib_parse.parsing.grammar import Grammar
from rllib_parse.parsing.shapes import shape_of

WORD_SIZE, CONTEXT_SIZE = 96, 128
FIRST_ODDS = -4.0  # Nearly every candidate is wrong, so that is where their scores begin.
CLOSING_ODDS, IMPATIENCE = -10.0, 0.12
CUE_GAIN = 4.0  # A cue's score is one weight, which at Adam's pace would lag far behind the layers.


def _numbered(names: list) -> tuple[Tensor, tuple]:
    """Each name's place among the distinct names, and those."""
    distinct = tuple(sorted(set(names)))
    place = {name: number for number, name in enumerate(distinct)}
    return torch.tensor([place[name] for name in names]), distinct


class WordReader(nn.Module):
    """By word, what it adds to a site in each of its roles. A word knows only itself and those before it."""

    parts: Tensor
    tags: Tensor

    def __init__(self, grammar: Grammar, options: ModelOptions) -> None:
        super().__init__()
        self.first_word, self.dropout = len(grammar.categories), options.dropout
        words = [*grammar.words, "<unknown>"]
        spelling, spellings = _numbered([word.lower() for word in words])
        form, forms = _numbered([word if " " in word else shape_of(word) for word in words])
        self.register_buffer("parts", torch.stack([spelling, form], 1), persistent=False)
        tags = lexicon_vectors(grammar)
        self.register_buffer("tags", tags / tags.sum(1, keepdim=True).clamp(min=1).sqrt(), persistent=False)
        self.spellings = weights(len(spellings), WORD_SIZE, scale=0.05)
        self.shapes = weights(len(forms), WORD_SIZE, scale=0.3)
        self.tag_vectors = weights(self.first_word, WORD_SIZE, scale=0.3)
        self.symbol_axes = {
            "spellings": (0, spellings),
            "shapes": (0, forms),
            "tag_vectors": (0, grammar.categories),
        }
        self.gates, self.cell = nn.Linear(WORD_SIZE, 3 * CONTEXT_SIZE), GRUCell(CONTEXT_SIZE)
        self.roles = nn.Linear(WORD_SIZE + CONTEXT_SIZE, len(sites.WORD_ROLES) * options.hidden_size)

    def forward(self, words: Rows[Tensor], memory: Memory | None) -> tuple[Tensor, Tensor]:
        """A table with a row for each word, and where each episode's begin."""
        symbols, first = words["symbol"].long(), words.offsets[:-1]
        if not memory:
            return self._read(symbols, words.sizes, None)[0], first
        done = memory.load("words_read", torch.zeros_like(first))
        table = memory.rows("words", int(words.sizes.max()), self.roles.weight[:, 0])
        place = torch.arange(len(words), device=first.device) - first[words.group]
        is_new = place >= done[words.group]
        if is_new.any():
            blank = table.new_zeros(len(first), CONTEXT_SIZE)
            rows, context = self._read(symbols[is_new], words.sizes - done, memory.load("context", blank))
            table[memory.slots.to(first.device)[words.group[is_new]], place[is_new]] = rows
            memory.store("context", context)
            memory.store("words_read", words.sizes)
        return table.flatten(0, 1), memory.slots * table.shape[1]

    def _read(self, symbols: Tensor, counts: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        spelling, form = self.parts.index_select(0, symbols - self.first_word).unbind(1)
        own = self.spellings.index_select(0, spelling)
        if self.training:  # A word is sometimes read by its shape and its tags alone.
            own = own * (torch.rand(len(own), 1, device=own.device) >= self.dropout / 2)
        vectors = (
            own + self.shapes.index_select(0, form) + self.tags[symbols - self.first_word] @ self.tag_vectors
        )
        vectors = functional.dropout(vectors, self.dropout, self.training)
        first, episode = counts.cumsum(0) - counts, torch.repeat_interleave(counts)
        carries, offsets, rank = self.cell.read(self.gates(vectors), first, counts, 1, context)
        after = torch.arange(1, len(vectors) + 1, device=first.device) - first[episode]
        contexts = functional.dropout(
            carries.index_select(0, offsets[after] + rank[episode]), self.dropout, self.training
        )
        return self.roles(torch.cat([vectors, contexts], 1)), carries.index_select(0, offsets[counts] + rank)


class Reader(Model):
    def __init__(self, grammar: Grammar, options: ModelOptions) -> None:
        super().__init__()
        self.grammar, size = grammar, options.hidden_size
        self.words = WordReader(grammar, options)
        unary = [
            (lhs, *rhs) for lhs, rhs in grammar.rules if len(rhs) == 1 and rhs[0] < len(grammar.categories)
        ]
        self.unary = np.array(unary, np.int64).reshape(-1, 2)
        symbols = ("(none)", *grammar.categories, "(word)")
        numbers, outcomes = _numbered(
            [
                f"{symbols[1 + lhs]} > {symbols[min(1 + following, len(symbols) - 1)]}"
                for lhs, rhs in grammar.rules
                for following in (*rhs[1:], -1)
            ]
        )
        self.outcomes, outcomes = 1 + numbers.numpy(), ("(none)", *outcomes)  # Scan's is the first.
        values = {
            "symbols": symbols,
            "outcomes": outcomes,
            "places": range(sites.PLACES),
            "sizes": range(sites.SIZES),
        }
        names = tuple(f"{name}: {value}" for name, kind in sites.FEATURES.items() for value in values[kind])
        counts = np.array([len(values[kind]) for kind in sites.FEATURES.values()])
        self.first_feature = (counts.cumsum() - counts).astype(np.int32)
        self.features = weights(len(names), size, scale=0.1)
        self.outputs = weights(len(outcomes) + 1, size, scale=0.01)  # The last row gives a state's value.
        self.cues = weights(sites.CANDIDATE_CUES, scale=0)
        self.symbol_axes = {"features": (0, names), "outputs": (0, (*outcomes, "(value)"))}

    def tensors(self, observations: Packed[np.ndarray]) -> Batch:
        """The candidates are many, and only compiled code reads them, so they are not widened."""
        return observations.map(lambda array: torch.from_numpy(array).to(self.device))

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        table, first_word = self.words(batch.sequences["words"], memory)
        _, edges, views, rows = state_views(batch)
        found, pairs = sites.find_sites(self.grammar.tables, self.outcomes, edges, views, rows)
        state, places, features = found[:, 0], *np.hsplit(found[:, 1:], [len(sites.WORD_ROLES)])
        first = first_word.cpu().numpy()[batch.states.group.cpu().numpy()][state]
        roles = np.arange(places.shape[1])
        word_index = np.where(places >= 0, (first[:, None] + places) * len(roles) + roles, -1)
        if values:
            own = np.zeros((len(views), pairs.shape[1]), pairs.dtype)
            own[:, 0], own[:, 1] = np.arange(len(views)), len(self.outputs) - 1
            pairs = np.concatenate([pairs, own])
        table = table.view(-1, self.features.shape[1])
        scores = score_sites(
            table, self.features, self.outputs, word_index, features + self.first_feature, pairs
        )
        cues = torch.from_numpy(pairs[: len(rows), 2]).to(scores.device)
        odds = scores[: len(rows)] + (FIRST_ODDS + CUE_GAIN * self.cues).index_select(0, cues)
        if views[:, -1].any():
            odds = self._with_way_out(odds, edges, views, rows)
        return Scores(odds, scores[len(rows) :] if values else None)

    def _with_way_out(self, odds: Tensor, edges: np.ndarray, views: np.ndarray, rows: np.ndarray) -> Tensor:
        """After a mistake that the reader cannot find, no way to end the sentence looks right to it.

        So the shortest way has a floor under its odds, which rises with each step at the last word.
        """
        closing = closing_candidates(self.grammar.tables, self.unary, edges, views, rows)
        leaves, stops = (
            np.flatnonzero(edges[:, RULE] < 0),
            views[views[:, 5].searchsorted(closing, "right"), 3],
        )
        effort = stops - 1 - leaves[leaves.searchsorted(stops) - 1]
        index, floor = (
            torch.from_numpy(closing).to(odds.device),
            odds.new_tensor(CLOSING_ODDS + IMPATIENCE * effort),
        )
        return odds.index_put((index,), torch.logaddexp(odds[index], floor))

"""The wide-coverage reader: a GRU over the words read, and a hidden layer for each of `kernels.sites`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.options import option
from rllib_parse.core.packed import Packed, Rows
from rllib_parse.data.tokens import shape_of
from rllib_parse.envs.chart.encoders.inputs import lexicon_vectors
from rllib_parse.envs.chart.encoders.options import ChartModelOptions
from rllib_parse.envs.chart.encoders.site_layer import score_sites
from rllib_parse.envs.chart.features import sites
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.closing import closing_candidates
from rllib_parse.envs.chart.kernels.edges import RULE
from rllib_parse.envs.chart.kernels.views import CANDIDATES_TO, EDGES_TO, END_SEEN, host_views
from rllib_parse.nn.cells import GRUCell, schedule, unread_schedule
from rllib_parse.nn.interface import Batch, Memory, Model, Scores
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.products import Linear
from rllib_parse.nn.sparse import sparse_product, summing_entries
from rllib_parse.nn.transfer import Arrays, derived, host_of, upload

WORD_SIZES = {False: (96, 128), True: (128, 256)}  # By `deep`: those of a word's vector, and of the GRU.
FIRST_ODDS = -4.0  # Nearly every candidate is wrong, so that is where their scores begin.
CLOSING_ODDS, IMPATIENCE = -10.0, 0.12
CUE_GAIN = 4.0  # A cue's score is one weight, which at Adam's pace would lag far behind the layers.


class ReaderOptions(ChartModelOptions):
    deep: bool = option(False, "Give it wider word vectors, and a second hidden layer.", shapes=True)
    peek: float = option(0.0, "The share of states that see a word or two ahead while learning.", ge=0, lt=1)

    @property
    def has_cues(self) -> bool:
        return True


def _numbered(names: list) -> tuple[Tensor, tuple]:
    """Each name's place among the distinct names, and those."""
    distinct = tuple(sorted(set(names)))
    place = {name: number for number, name in enumerate(distinct)}
    return torch.tensor([place[name] for name in names]), distinct


def _peek(observations: Packed[np.ndarray], state: np.ndarray, places: np.ndarray, share: float) -> None:
    """Shows the sites of a `share` of the states a word or two that their episodes went on to read.

    A site has words after it only where it might mend a mistake, which is too seldom to learn from.
    """
    read, states = observations.states["words"], observations.states
    is_shown, is_far = torch.rand(2, len(read)).numpy() < [[share], [0.5]]
    seen = np.minimum(read + is_shown * (1 + is_far), observations.sequences["words"].sizes[states.group])[
        state
    ]
    last, following, latest = map(sites.WORD_ROLES.index, ("last", "next", "latest"))
    end = places[:, last] + 1
    places[:, following], places[:, latest] = (
        np.where(end < seen, end, -1),
        np.where(end + 1 < seen, seen - 1, -1),
    )


class WordReader(nn.Module):
    """By word, what it adds to a site in each of its roles. A word knows only itself and those before it."""

    parts: Tensor
    tags: Tensor

    def __init__(self, grammar: Grammar, options: ReaderOptions) -> None:
        super().__init__()
        word_size, context_size = WORD_SIZES[options.deep]
        self.first_word, self.dropout = len(grammar.categories), options.dropout
        words = [*grammar.words, "<unknown>"]
        spelling, spellings = _numbered([word.lower() for word in words])
        form, forms = _numbered([word if " " in word else shape_of(word) for word in words])
        self.register_buffer("parts", torch.stack([spelling, form], 1), persistent=False)
        tags = lexicon_vectors(grammar)
        self.register_buffer("tags", tags / tags.sum(1, keepdim=True).clamp(min=1).sqrt(), persistent=False)
        self.spellings = weights(len(spellings), word_size, scale=0.05)
        self.shapes = weights(len(forms), word_size, scale=0.3)
        self.tag_vectors = weights(self.first_word, word_size, scale=0.3)
        self.symbol_axes = {
            "spellings": (0, spellings),
            "shapes": (0, forms),
            "tag_vectors": (0, grammar.categories),
        }
        self.gates, self.cell = Linear(word_size, 3 * context_size), GRUCell(context_size)
        self.roles = Linear(word_size + context_size, len(sites.WORD_ROLES) * options.hidden_size)

    def forward(self, words: Rows[Tensor], memory: Memory | None) -> tuple[Tensor, Tensor]:
        """A table with a row for each word, and where each episode's begin."""
        plan = upload(self.plan(words.map(lambda tensor: tensor.cpu().numpy()), memory), self.tags.device)
        return self.table(plan, memory), plan["first"]

    def plan(self, words: Rows[np.ndarray], memory: Memory | None) -> dict[str, Any]:
        """The host's share of `forward`: the words that are still to read, and their rows in the table."""
        first, episode = words.offsets[:-1], words.group
        if memory:
            plan = unread_schedule(words, "words_read", memory)
            new, episode = plan["unread"], episode[plan["unread"]]
            width = memory.rows("words", words.sizes.max(), self.roles.bias).shape[1]
            plan["first"] = plan["slots"] * width
            plan["table_rows"] = plan["first"][episode] + new - first[episode]
        else:
            plan, new = schedule(first, words.sizes, 1) | {"first": first}, np.arange(len(words))
        after = np.arange(1, len(new) + 1) - episode.searchsorted(episode)
        plan["contexts"] = plan["offsets"][after] + plan["rank"][episode]
        return plan | {"words": words["symbol"][new].astype(np.int64) - self.first_word}

    def table(self, plan: Arrays, memory: Memory | None) -> Tensor:
        if not memory:
            return self._read(plan, None)
        table = memory.rows("words", 0, self.roles.bias).flatten(0, 1)
        # With no new word the carries stay as they are, and a forgotten one is masked when it is next used.
        return (
            table.index_copy_(0, plan["table_rows"], self._read(plan, memory))
            if len(plan["words"])
            else table
        )

    def _read(self, plan: Arrays, memory: Memory | None) -> Tensor:
        spelling, form = self.parts.index_select(0, plan["words"]).unbind(1)
        own = self.spellings.index_select(0, spelling)
        if self.training:  # A word is sometimes read by its shape and its tags alone.
            own = own * (torch.rand(len(own), 1, device=own.device) >= self.dropout / 2)
        vectors = own + self.shapes.index_select(0, form) + self.tags[plan["words"]] @ self.tag_vectors
        vectors = functional.dropout(vectors, self.dropout, self.training)
        gates = self.gates(vectors)
        hidden, _ = self.cell.resume(gates, plan, memory, "context") if memory else self.cell.run(gates, plan)
        contexts = functional.dropout(hidden.index_select(0, plan["contexts"]), self.dropout, self.training)
        return self.roles(torch.cat([vectors, contexts], 1))


class ReaderModel(Model):
    options_class, reads = ReaderOptions, Grammar

    def __init__(self, grammar: Grammar, options: ReaderOptions) -> None:
        super().__init__()
        self.grammar, size = grammar, options.hidden_size
        self.words = WordReader(grammar, options)
        self.peek = options.peek
        unary = [
            (lhs, *rhs) for lhs, rhs in grammar.rules if len(rhs) == 1 and rhs[0] < len(grammar.categories)
        ]
        self.unary = np.array(sorted(unary), np.int64).reshape(-1, 2)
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
        self.second = Linear(size, size) if options.deep else None

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        if memory or self._peeks:
            plan = upload(self._plan(host_of(batch), values, memory), self.device)
        else:
            plan = derived(batch, (self, values), lambda observations: self._plan(observations, values, None))
        table = self.words.table(plan["words"], memory).view(-1, self.features.shape[1])
        scores = self.score_pairs(table, plan["sites"])
        count = len(batch.candidates)
        cues = plan["sites"]["pairs"][:count, sites.CUE]
        odds = scores[:count] + (FIRST_ODDS + CUE_GAIN * self.cues).index_select(0, cues)
        if "closing" in plan:
            closing = plan["closing"]
            odds = odds.index_put((closing,), torch.logaddexp(odds[closing], plan["floor"].to(odds.dtype)))
        return Scores(odds, scores[count:] if values else None)

    def score_pairs(self, words: Tensor, indices: Arrays) -> Tensor:
        if not self.second:
            return score_sites(words, self.features, self.outputs, *indices.values())
        own = indices["own"]
        hidden = sparse_product(indices["words"], words, len(own))
        hidden = (hidden + sparse_product(indices["features"], self.features, len(own))).relu_()
        # Each site is the sum of its own row in the two layers.
        return score_sites(hidden, self.second(hidden).relu_(), self.outputs / 2, own, own, indices["pairs"])

    def site_indices(self, words: np.ndarray, features: np.ndarray) -> dict[str, Any]:
        """The host's share of `score_pairs`."""
        if not self.second:
            return {"words": words, "features": features}
        own = np.arange(len(words))[:, None]
        return {"words": summing_entries(words), "features": summing_entries(features), "own": own}

    @property
    def _peeks(self) -> bool:
        return self.training and self.peek > 0

    def _plan(self, observations: Packed[np.ndarray], values: bool, memory: Memory | None) -> Arrays:
        reading = self.words.plan(observations.sequences["words"], memory)
        _, edges, views, rows = host_views(observations)
        found, pairs = sites.find_sites(self.grammar.tables, self.outcomes, edges, views, rows)
        state, places, features = found[:, 0], *np.hsplit(found[:, 1:], [len(sites.WORD_ROLES)])
        if self._peeks:
            _peek(observations, state[len(views) :], places[len(views) :], self.peek)
        first, roles = reading["first"][observations.states.group][state], np.arange(places.shape[1])
        word_index = np.where(places >= 0, (first[:, None] + places) * len(roles) + roles, -1)
        if values:
            own = np.zeros((len(views), pairs.shape[1]), pairs.dtype)
            own[:, sites.SITE], own[:, sites.OUTCOME] = np.arange(len(views)), len(self.outputs) - 1
            pairs = np.concatenate([pairs, own])
        indices = self.site_indices(word_index, features + self.first_feature) | {"pairs": pairs}
        return {
            "words": reading,
            "sites": indices,
            **(self._way_out(edges, views, rows) if views[:, END_SEEN].any() else {}),
        }

    def _way_out(self, edges: np.ndarray, views: np.ndarray, rows: np.ndarray) -> Arrays:
        """After a mistake that the reader cannot find, no way to end the sentence looks right to it.

        So the shortest way has a floor under its odds, which rises with each step at the last word.
        """
        closing = closing_candidates(self.grammar.tables, self.unary, edges, views, rows)
        leaves, stops = (
            np.flatnonzero(edges[:, RULE] < 0),
            views[views[:, CANDIDATES_TO].searchsorted(closing, "right"), EDGES_TO],
        )
        effort = stops - 1 - leaves[leaves.searchsorted(stops) - 1]
        return {"closing": closing, "floor": (CLOSING_ODDS + IMPATIENCE * effort).astype(np.float32)}

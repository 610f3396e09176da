"""The wide-coverage reader: a GRU over the words read, and a hidden layer for each site.

`features.sites` defines the sites, and their outcomes and cues.
"""

from collections.abc import Sequence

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
from rllib_parse.envs.chart.kernels.closing import closing_candidates, unary_rules
from rllib_parse.envs.chart.kernels.edges import RULE
from rllib_parse.envs.chart.kernels.views import CANDIDATES_TO, EDGES_TO, END_SEEN, FlatBatch, host_views
from rllib_parse.nn.cells import GRUCell, schedule, unread_schedule
from rllib_parse.nn.interface import Batch, Memory, Model, Scores
from rllib_parse.nn.lookups import weights
from rllib_parse.nn.products import Linear
from rllib_parse.nn.sparse import sparse_product, summing_entries
from rllib_parse.nn.transfer import Arrays, derived, host_batch, upload

WORD_SIZES = {False: (96, 128), True: (128, 256)}  # By `deep`: the widths of a word's vector and of the GRU.
INITIAL_LOGIT = -4.0  # Nearly every candidate is wrong, so the scores start low.
CUE_GAIN = (
    4.0  # A cue's score is a single weight, which Adam would move far more slowly than a layer's output.
)
# The floor under the logits of the shortest way to finish, and its rise with each step at the last word.
CLOSING_LOGIT, CLOSING_RISE = -10.0, 0.12


class ReaderOptions(ChartModelOptions):
    """The options of the reader."""

    deep: bool = option(False, "Give it wider word vectors, and a second hidden layer.", shapes=True)
    peek: float = option(0.0, "The share of states that see a word or two ahead while learning.", ge=0, lt=1)

    @property
    def has_cues(self) -> bool:
        return True


def _numbered(names: list[str]) -> tuple[Tensor, tuple[str, ...]]:
    """Returns each name's index among the sorted distinct names, and those names."""
    distinct = tuple(sorted(set(names)))
    index_of = {name: index for index, name in enumerate(distinct)}
    return torch.tensor([index_of[name] for name in names]), distinct


def _peek_ahead(
    observations: Packed[np.ndarray], state_of_site: np.ndarray, word_positions: np.ndarray, share: float
) -> None:
    """Shows the sites of a `share` of the states a word or two that their episodes went on to read.

    It changes `word_positions` [sites, roles] in place. Otherwise a site has words after it only where it
    might repair a mistake, which is too seldom to learn from.
    """
    states = observations.states
    peeks, peeks_two = torch.rand(2, len(states)).numpy() < [[share], [0.5]]
    episode_words = observations.sequences["words"].sizes[states.group]
    visible = np.minimum(states["words"] + peeks * (1 + peeks_two), episode_words)[state_of_site]
    last_role, next_role, latest_role = map(sites.WORD_ROLES.index, ("last", "next", "latest"))
    end = word_positions[:, last_role] + 1
    word_positions[:, next_role] = np.where(end < visible, end, -1)
    word_positions[:, latest_role] = np.where(end + 1 < visible, visible - 1, -1)


class WordReader(nn.Module):
    """Computes, for each word read, the vector that it adds to a site in each of the `WORD_ROLES`.

    A word's input is its spelling, its shape and its tags. Its vectors depend only on it and earlier words.
    """

    parts: Tensor  # [words, 2]: the index of each word's spelling, and of its shape.
    tags: Tensor  # [words, categories]

    def __init__(self, grammar: Grammar, options: ReaderOptions) -> None:
        super().__init__()
        word_size, context_size = WORD_SIZES[options.deep]
        self.category_count = len(grammar.categories)
        self.dropout = options.dropout
        words = [*grammar.words, "<unknown>"]
        spelling_of, spellings = _numbered([word.lower() for word in words])
        shape_index, shapes = _numbered([word if " " in word else shape_of(word) for word in words])
        self.register_buffer("parts", torch.stack([spelling_of, shape_index], 1), persistent=False)
        tags = lexicon_vectors(grammar)
        self.register_buffer("tags", tags / tags.sum(1, keepdim=True).clamp(min=1).sqrt(), persistent=False)
        self.spellings = weights(len(spellings), word_size, scale=0.05)
        self.shapes = weights(len(shapes), word_size, scale=0.3)
        self.tag_vectors = weights(self.category_count, word_size, scale=0.3)
        self.symbol_axes = {
            "spellings": (0, spellings),
            "shapes": (0, shapes),
            "tag_vectors": (0, grammar.categories),
        }
        self.gates = Linear(word_size, 3 * context_size)
        self.cell = GRUCell(context_size)
        self.roles = Linear(word_size + context_size, len(sites.WORD_ROLES) * options.hidden_size)

    def forward(self, words: Rows[Tensor], memory: Memory | None) -> tuple[Tensor, Tensor]:
        """Returns a table [any, roles * hidden_size] with a row per word, and each episode's first row."""
        host_words = words.map(lambda tensor: tensor.cpu().numpy())
        plan = upload(self.plan(host_words, memory), self.tags.device)
        return self.table(plan, memory), plan["first"]

    def plan(self, words: Rows[np.ndarray], memory: Memory | None) -> Arrays:
        """Does the host's part of `forward`: finds the words that `memory` lacks, and their table rows."""
        first, episode = words.offsets[:-1], words.group
        if memory:
            plan = unread_schedule(words, "words_read", memory)
            new_words = plan["unread"]
            episode = episode[new_words]
            rows_per_slot = memory.rows("words", words.sizes.max(), self.roles.bias).shape[1]
            plan["first"] = plan["slots"] * rows_per_slot
            plan["table_rows"] = plan["first"][episode] + new_words - first[episode]
        else:
            plan = schedule(first, words.sizes, 1) | {"first": first}
            new_words = np.arange(len(words))
        steps_after_word = np.arange(1, len(new_words) + 1) - episode.searchsorted(episode)
        plan["contexts"] = plan["offsets"][steps_after_word] + plan["rank"][episode]
        return plan | {"words": words["symbol"][new_words].astype(np.int64) - self.category_count}

    def table(self, plan: Arrays, memory: Memory | None) -> Tensor:
        """Does the device's part of `forward`. With `memory`, it adds the new words to the cached table."""
        if not memory:
            return self._read(plan, None)
        table = memory.rows("words", 0, self.roles.bias).flatten(0, 1)
        if not len(plan["words"]):
            # The GRU's states stay as they are. A forgotten one is masked when it is next used.
            return table
        return table.index_copy_(0, plan["table_rows"], self._read(plan, memory))

    def _read(self, plan: Arrays, memory: Memory | None) -> Tensor:
        """Returns the table rows of the plan's words."""
        spelling, shape = self.parts.index_select(0, plan["words"]).unbind(1)
        vectors = self.spellings.index_select(0, spelling)
        if self.training:  # Word dropout: a word is sometimes read by its shape and its tags alone.
            vectors = vectors * (torch.rand(len(vectors), 1, device=vectors.device) >= self.dropout / 2)
        vectors = vectors + self.shapes.index_select(0, shape) + self.tags[plan["words"]] @ self.tag_vectors
        vectors = functional.dropout(vectors, self.dropout, self.training)
        gates = self.gates(vectors)
        hidden, _ = self.cell.resume(gates, plan, memory, "context") if memory else self.cell.run(gates, plan)
        contexts = functional.dropout(hidden.index_select(0, plan["contexts"]), self.dropout, self.training)
        return self.roles(torch.cat([vectors, contexts], 1))


class ReaderModel(Model):
    """Scores each candidate from its site's hidden vector, its outcome and its cue.

    The candidates of a site share one hidden vector, so a large grammar adds little work.
    """

    options_class = ReaderOptions
    reads = Grammar

    def __init__(self, grammar: Grammar, options: ReaderOptions) -> None:
        super().__init__()
        size = options.hidden_size
        self.grammar = grammar
        self.peek = options.peek
        self.unary_rules = unary_rules(grammar)
        self.words = WordReader(grammar, options)

        symbol_names = ("(none)", *grammar.categories, "(word)")
        outcome_of_item, item_outcomes = _numbered(
            [
                f"{symbol_names[1 + lhs]} > {symbol_names[min(1 + needed, len(symbol_names) - 1)]}"
                for lhs, rhs in grammar.rules
                for needed in (*rhs[1:], -1)
            ]
        )
        outcome_names = ("(none)", *item_outcomes)  # The first is a scan's.
        self.outcomes = 1 + outcome_of_item.numpy()
        values: dict[str, Sequence[str | int]] = {
            "symbols": symbol_names,
            "outcomes": outcome_names,
            "places": range(sites.PLACES),
            "sizes": range(sites.SIZES),
        }
        row_names = tuple(
            f"{name}: {value}" for name, kind in sites.FEATURES.items() for value in values[kind]
        )
        row_counts = np.array([len(values[kind]) for kind in sites.FEATURES.values()])
        self.first_feature_rows = (row_counts.cumsum() - row_counts).astype(np.int32)

        self.features = weights(len(row_names), size, scale=0.1)
        self.outputs = weights(
            len(outcome_names) + 1, size, scale=0.01
        )  # The last row gives a state's value.
        self.cues = weights(sites.CANDIDATE_CUES, scale=0)
        self.symbol_axes = {"features": (0, row_names), "outputs": (0, (*outcome_names, "(value)"))}
        self.second = Linear(size, size) if options.deep else None

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        if memory or self._peeks:  # The plan depends on more than the batch, so it cannot be reused.
            plan = upload(self._plan(host_batch(batch), values, memory), self.device)
        else:
            plan = derived(batch, (self, values), lambda observations: self._plan(observations, values, None))
        word_table = self.words.table(plan["words"], memory).view(-1, self.features.shape[1])
        scores = self._score_pairs(word_table, plan["sites"])
        count = len(batch.candidates)
        cues = plan["sites"]["pairs"][:count, sites.CUE]
        logits = scores[:count] + (INITIAL_LOGIT + CUE_GAIN * self.cues).index_select(0, cues)
        if "closing" in plan:
            closing = plan["closing"]
            raised = torch.logaddexp(logits[closing], plan["floor"].to(logits.dtype))
            logits = logits.index_put((closing,), raised)
        return Scores(logits, scores[count:] if values else None)

    def _score_pairs(self, word_table: Tensor, indices: Arrays) -> Tensor:
        """Returns the score of each pair of a site and an outcome."""
        word_index, feature_index, pairs = indices["words"], indices["features"], indices["pairs"]
        if not self.second:
            return score_sites(word_table, self.features, self.outputs, word_index, feature_index, pairs)
        site_rows = indices["site_rows"]
        hidden = sparse_product(word_index, word_table, len(site_rows))
        hidden = (hidden + sparse_product(feature_index, self.features, len(site_rows))).relu_()
        # A residual connection: a site's vector is the sum of its rows in the two layers.
        return score_sites(hidden, self.second(hidden).relu_(), self.outputs / 2, site_rows, site_rows, pairs)

    def _site_indices(self, word_index: np.ndarray, feature_index: np.ndarray, pairs: np.ndarray) -> Arrays:
        """Returns the indices in the form that `_score_pairs` takes."""
        if not self.second:
            return {"words": word_index, "features": feature_index, "pairs": pairs}
        return {
            "words": summing_entries(word_index),
            "features": summing_entries(feature_index),
            "site_rows": np.arange(len(word_index))[:, None],
            "pairs": pairs,
        }

    @property
    def _peeks(self) -> bool:
        return self.training and self.peek > 0

    def _plan(self, observations: Packed[np.ndarray], values: bool, memory: Memory | None) -> Arrays:
        """Does the host's part of `forward`."""
        word_plan = self.words.plan(observations.sequences["words"], memory)
        batch = host_views(observations)
        state_count, role_count = len(batch.views), len(sites.WORD_ROLES)
        site_table, pairs = sites.find_sites(self.grammar.tables, self.outcomes, batch)
        state_of_site = site_table[:, 0]
        word_positions, features = site_table[:, 1 : 1 + role_count], site_table[:, 1 + role_count :]
        if self._peeks:  # The first sites are the states' last words, which never peek.
            _peek_ahead(observations, state_of_site[state_count:], word_positions[state_count:], self.peek)
        first_rows = word_plan["first"][observations.states.group][state_of_site]
        word_rows = (first_rows[:, None] + word_positions) * role_count + np.arange(role_count)
        word_index = np.where(word_positions >= 0, word_rows, -1)
        if values:  # A state's value is one more outcome of the site of its last word.
            value_pairs = np.zeros((state_count, pairs.shape[1]), pairs.dtype)
            value_pairs[:, sites.SITE] = np.arange(state_count)
            value_pairs[:, sites.OUTCOME] = len(self.outputs) - 1
            pairs = np.concatenate([pairs, value_pairs])
        indices = self._site_indices(word_index, features + self.first_feature_rows, pairs)
        closing_floor = self._closing_floor(batch) if batch.views[:, END_SEEN].any() else {}
        return {"words": word_plan, "sites": indices, **closing_floor}

    def _closing_floor(self, batch: FlatBatch) -> Arrays:
        """Returns the candidates that begin a shortest way to finish, and a floor under the logit of each.

        After a mistake that the reader cannot find, every way to end the sentence looks wrong to it. The
        floor rises with each step at the last word, so that it finishes in the end.
        """
        closing = closing_candidates(self.grammar.tables, self.unary_rules, batch)
        states = batch.views[:, CANDIDATES_TO].searchsorted(closing, "right")
        chart_stops = batch.views[states, EDGES_TO]
        leaves = np.flatnonzero(batch.edges[:, RULE] < 0)
        last_leaves = leaves[leaves.searchsorted(chart_stops) - 1]
        steps_at_last_word = chart_stops - 1 - last_leaves
        floor = CLOSING_LOGIT + CLOSING_RISE * steps_at_last_word
        return {"closing": closing, "floor": floor.astype(np.float32)}

"""What the searcher's model believes after each word, and how far each word moves that belief.

Keeps the likeliest derivations after each word of a beam, and builds their trees on request.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.envs.agenda.beam import Ways, Width, ways_by_word
from rllib_parse.envs.agenda.generator import Generative
from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.transitions import ACTION, PARENT
from rllib_parse.reading.protocol import Analysis
from rllib_parse.utils.compiled import jit

FOLLOWED, SHOWN = 8, 5  # Derivations of each analysis; and trees, of which several derivations may make one.


class Derivations(NamedTuple):
    """The likeliest derivations after one word.

    A derivation's number is its last way times `FOLLOWED`, plus its rank among those of that way's origin.
    """

    chances: dict[int, float]  # Of the `FOLLOWED` likeliest, given the words so far.
    # For each of those, or that a later one extends: its number at the word before, and its actions since.
    links: dict[int, tuple[int, list[int]]]


class DerivationTracker:
    """Follows one sentence's beam, word by word."""

    def __init__(self) -> None:
        # Both are [analyses, FOLLOWED]. Before the first word there is one derivation.
        self._logs = np.array([[0.0] + [-np.inf] * (FOLLOWED - 1)])
        self._numbers = np.zeros((1, FOLLOWED), np.int64)
        self._history: list[tuple[Ways, np.ndarray, dict[int, float]]] = []

    def add(self, ways: Ways, way_logs: np.ndarray) -> None:
        """Goes on by one word. `way_logs` are the ways' log-probabilities given that word."""
        steps = way_logs - ways.before[ways.origins]
        [logs], [numbers] = _likeliest(self._logs, ways.origins, steps, np.zeros_like(ways.analyses), 1)
        chances = zip(numbers.tolist(), np.exp(logs).tolist(), strict=True)
        self._history.append((ways, self._numbers, {number: chance for number, chance in chances if chance}))
        self._logs, self._numbers = _likeliest(
            self._logs, ways.origins, steps, ways.analyses, ways.analyses.max() + 1
        )

    def finish(self) -> list[Derivations]:
        """By word. They hold none of the beam's states, which take megabytes."""
        by_word, needed = [], set[int]()
        for ways, earlier_numbers, chances in reversed(self._history):
            links = {}
            for number in needed | chances.keys():
                way, rank = divmod(number, FOLLOWED)
                links[number] = earlier_numbers.item(ways.origins[way], rank), _actions_of(ways, way)
            by_word.append(Derivations(chances, links))
            needed = {earlier for earlier, _ in links.values()}
        return by_word[::-1]


@jit(nogil=True)
def _likeliest(
    earlier_logs: np.ndarray, origins: np.ndarray, steps: np.ndarray, groups: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """[groups, FOLLOWED]: the log-probabilities and the numbers of each group of ways' best derivations."""
    logs, numbers = np.full((group_count, FOLLOWED), -np.inf), np.zeros((group_count, FOLLOWED), np.int64)
    for way in range(len(origins)):
        group = groups[way]
        for rank in range(FOLLOWED):
            log, place = steps[way] + earlier_logs[origins[way], rank], FOLLOWED - 1
            if log <= logs[group, place]:
                break
            while place and log > logs[group, place - 1]:
                logs[group, place], numbers[group, place] = logs[group, place - 1], numbers[group, place - 1]
                place -= 1
            logs[group, place], numbers[group, place] = log, way * FOLLOWED + rank
    return logs, numbers


def _actions_of(ways: Ways, way: int) -> list[int]:
    actions, state, source = [], ways.states.item(way), ways.sources.item(ways.origins[way])
    while state != source:
        actions.append(ways.table.item(state, ACTION))
        state = ways.table.item(state, PARENT)
    return actions[::-1]


def leading_analyses(
    inventory: Inventory, tokens: Sequence[str], by_word: Sequence[Derivations], read: int
) -> list[Analysis]:
    """The likeliest trees over the first `read` tokens. If those are all, the trees are finished."""
    last = read if read == len(tokens) else read - 1
    chances: dict[Tree, float] = defaultdict(float)
    for number, chance in by_word[last].chances.items():
        actions: list[int] = []
        for derivations in by_word[last::-1]:
            number, latest = derivations.links[number]
            actions[:0] = latest
        chances[_nested(inventory.built_by(actions, tokens))] += chance
    ranked = sorted(chances, key=chances.__getitem__, reverse=True)
    return [Analysis(tree, math.log2(chances[tree])) for tree in ranked[:SHOWN]]


def _nested(stack: list[Tree]) -> Tree:
    """Each open phrase has the next as its last child, though more may yet come between them."""
    *outer, tree = stack
    for label, children in reversed(outer):
        tree = Tree(label, (*children, tree))
    return tree


# Of the Rényi divergence. On the pairs of examples/garden-paths.csv, orders 1 and 2 made reduced relatives
# too easy beside NP/Z.
ORDER = 5
WIDTH = Width()


class Beliefs(NamedTuple):
    """Each is by token, and then for the sentence's end. The numbers are bits."""

    updates: np.ndarray
    surprisals: np.ndarray
    entropies: np.ndarray
    tags: list[str]
    derivations: list[Derivations]


def beliefs_of(model: Generative, tokens: Sequence[str], vectors: bytes, width: Width = WIDTH) -> Beliefs:
    """Runs the beam over a sentence, and keeps all that the table, the trees and the viewer need of it."""
    # The beam is wide enough to keep a participle at its own small probability.
    words = model.words(tokens, vectors, doubts_past_forms=False)
    inner, tracker, nats, tags = np.zeros(1), DerivationTracker(), [], []
    for read, ways in enumerate(ways_by_word(model.network, words, width)):
        actions, logs = ways.table[ways.states, ACTION], ways.scores - _logsumexp(ways.scores)
        chances = np.exp(logs)
        # An analysis stands for many derivations, and `inner` is the entropy among those.
        within, masses = chances * (inner[ways.origins] - logs), np.bincount(ways.analyses, chances)
        inner = np.bincount(ways.analyses, within) / masses + np.log(masses)
        surprisal = -_logsumexp(ways.scores + words.before[read, actions])
        nats.append((_divergence(ways, chances), surprisal, within.sum()))
        by_tag: dict[str, float] = defaultdict(float)
        for label, chance in zip(
            model.inventory.plain_labels, np.bincount(actions, chances).tolist(), strict=False
        ):
            by_tag[label] += chance
        tags.append(max(by_tag, key=by_tag.__getitem__))
        tracker.add(ways, logs)
    updates, surprisals, entropies = np.array(nats).T.clip(min=0) / math.log(2)
    return Beliefs(updates, surprisals, entropies, tags, tracker.finish())


def _logsumexp(logs: np.ndarray) -> float:
    """SciPy's spends far longer on its checks than on so few numbers."""
    highest = logs.max()
    return highest + math.log(np.exp(logs - highest).sum())


def _divergence(ways: Ways, chances: np.ndarray) -> float:
    """Of the belief in the earlier analyses after the word, from that before it."""
    after = np.bincount(ways.origins, chances)
    [alive] = after.nonzero()
    return _logsumexp(ORDER * np.log(after[alive]) - (ORDER - 1) * ways.before[alive]) / (ORDER - 1)

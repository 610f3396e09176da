"""The chart environment's baselines, which need no training.

Each takes an environment, and returns a `Player`: a function from slots to their choices. Those that search
break ties in favour of the oldest candidate.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import TypeVar

import numpy as np

from rllib_parse.core.metrics import summarise
from rllib_parse.core.play import PlayerMaker, play
from rllib_parse.core.protocol import Player
from rllib_parse.envs.chart.features.merits import MOST_CATEGORIES, MOST_WORDS, best_first_choices
from rllib_parse.envs.chart.features.odds import grammar_odds
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.edges import SCAN
from rllib_parse.envs.chart.kernels.forest import Forest
from rllib_parse.envs.chart.kernels.lookahead import word_roles
from rllib_parse.envs.chart.kernels.textbook import (
    FITTED,
    LEFT_CORNER,
    LOOK_AHEAD,
    FilterTables,
    distances_and_lengths,
    textbook_choices,
)
from rllib_parse.envs.chart.least_effort import SCAN_OR_OLDEST, LeastEffort
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.utils.compiled import Record
from rllib_parse.utils.types import Results

MIN_RANDOM_EPISODES = 1000
FILTERS = {"fitted": FITTED, "look-ahead": LOOK_AHEAD, "left-corner": LEFT_CORNER}

PrecomputedT = TypeVar("PrecomputedT")


def oracle(env: PackedChartEnv) -> Player:
    """Returns a player that knows the whole sentence, and parses it in the fewest steps."""
    return lambda slots: np.array([_oracle_choice(env, slot) for slot in slots])


def planner(env: PackedChartEnv) -> Player:
    """Returns a player that scans to the end, or to the task's length limit, and then follows the oracle."""
    word_limit = env.task.word_limit

    def choose(slot: int, can_scan: int) -> int:
        if can_scan and _words_read(env, slot) != word_limit:
            return SCAN_OR_OLDEST
        return _oracle_choice(env, slot)

    return lambda slots: np.array(list(map(choose, slots, env.action_counts(slots)[:, SCAN])))


def prober(env: PackedChartEnv) -> Player:
    """Returns a player that parses each prefix that it can, optimally, and scans if the episode goes on."""

    @cache
    def prefix_forest(slot: int, length: int) -> Forest:
        return Forest(env.grammar, env.playing(slot).symbols[:length], env.options.max_forest)

    def choose(slot: int) -> int:
        return _oracle_choice(env, slot, prefix_forest(slot, _words_read(env, slot)))

    return lambda slots: np.array([choose(slot) for slot in slots])


def textbook(env: PackedChartEnv, kind: int) -> Player:
    """Returns a classical left-corner parser. `kind` is a value of `FILTERS`: see `kernels/textbook.py`."""

    def precompute(grammar: Grammar) -> FilterTables:
        return FilterTables(word_roles(grammar), *distances_and_lengths(grammar.tables))

    def plan(pool: Record, tables: Record, sentence: np.ndarray, filters: FilterTables) -> np.ndarray:
        return textbook_choices(pool, tables, sentence, filters, kind)

    return _compiled_player(env, precompute, plan)


def best_first(env: PackedChartEnv) -> Player:
    """Returns a best-first parser, which takes the candidate with the highest figure of merit."""
    return _compiled_player(env, lambda grammar: grammar_odds(grammar.tables), best_first_choices)


def random(env: PackedChartEnv, rng: np.random.Generator) -> Player:
    """Returns a player that draws uniformly from the licensed actions."""
    return lambda slots: rng.integers(env.action_counts(slots).sum(1))


def baseline_players(env: PackedChartEnv) -> dict[str, PlayerMaker[PackedChartEnv]]:
    """Returns the maker of each baseline that applies, by name. Random play is not among them.

    With a gold target, only the oracle applies, since the others look for any parse. On generated grammars,
    the one baseline that searches is the planner, or with self-paced reading, the least-effort policy.
    """
    makers: dict[str, PlayerMaker[PackedChartEnv]] = {"oracle": oracle}
    if env.options.target == "forest":
        if not env.is_generated:
            makers |= {"planner": planner, "prober": prober}
        elif env.options.reading == "self-paced":
            makers["least-effort"] = LeastEffort
        else:
            makers["planner"] = planner
        if _is_small_enough_for_best_first(env):
            makers["best-first"] = best_first
        makers |= {name: partial(textbook, kind=kind) for name, kind in FILTERS.items()}
    return makers


def baseline_results(
    env: PackedChartEnv, random_player: PlayerMaker[PackedChartEnv] | None = None
) -> dict[str, Results]:
    """Plays the environment's split with each baseline and at random, and returns their results by name.

    `random_player` takes the place of `random`.
    """
    metrics = env.task.family.metrics
    results = {
        name: summarise(play(env, maker, description=f"Playing the {name} baseline"), metrics)
        for name, maker in baseline_players(env).items()
    }
    random_player = random_player or partial(random, rng=np.random.default_rng(0))
    episodes = play(env, random_player, _examples_for_random_play(env), description="Playing at random")
    return results | {"random": summarise(episodes, metrics)}


def _words_read(env: PackedChartEnv, slot: int) -> int:
    words, _, _, _ = stepping.view(env.pool, slot)
    return len(words)


def _oracle_choice(env: PackedChartEnv, slot: int, forest: Forest | None = None) -> int:
    """Returns the first choice on a shortest finish, in `forest` or else the whole sentence's."""
    _, choices = env.shortest_finish(slot, forest)
    return choices[0] if len(choices) else SCAN_OR_OLDEST


def _compiled_player(
    env: PackedChartEnv,
    precompute: Callable[[Grammar], PrecomputedT],
    plan: Callable[[Record, Record, np.ndarray, PrecomputedT], np.ndarray],
) -> Player:
    """Returns a player for a parser that computes a whole episode's choices at once, in compiled code.

    `plan` takes the pool, the grammar's tables, the sentence, and what `precompute` made of the grammar. The
    player hands the choices out a step at a time, and serves only one episode in each slot.
    """
    plans: list[Iterator[int]] = []  # By slot.
    shared = None if env.is_generated else precompute(env.grammar)

    def choose(slots: np.ndarray) -> np.ndarray:
        for slot in range(len(plans), slots.max() + 1):
            sentence = env.playing(slot)
            precomputed = shared or precompute(sentence.grammar)
            choices = plan(env.pool, sentence.grammar.tables, sentence.symbols, precomputed)
            plans.append(iter(choices.tolist()))
        return np.array([next(plans[slot]) for slot in slots.tolist()])

    return choose


def _is_small_enough_for_best_first(env: PackedChartEnv) -> bool:
    return env.is_generated or (
        len(env.grammar.categories) <= MOST_CATEGORIES
        and all(len(env.task.examples[example].words) <= MOST_WORDS for example in env.examples)
    )


def _examples_for_random_play(env: PackedChartEnv) -> list[int]:
    """Returns the split, repeated so that the mean is steady. Generated grammars are too slow to repeat."""
    repeats = 1 if env.is_generated else math.ceil(MIN_RANDOM_EPISODES / len(env.examples))
    return list(env.examples) * repeats

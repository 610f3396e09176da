"""The one stepping core under every chart environment: a chart, its target and the rewards.

A *pool* holds the episodes, one in each slot, and the rules that they share.
"""

import numba
import numpy as np
from numba import typed, types
from numba.experimental import structref

from rllib_parse.core.protocol import Status
from rllib_parse.envs.chart.kernels.chart import CHART, apply_choice, new_chart
from rllib_parse.envs.chart.kernels.edges import COMPLETE, END, KIND, PREDICT, SCAN
from rllib_parse.envs.chart.kernels.forest import FOREST
from rllib_parse.envs.chart.kernels.gold import GOLD, gold_candidates, gold_f1, gold_finish, is_gold
from rllib_parse.envs.chart.kernels.oracle import ROUTE, SHORTEST, is_useful, new_route, shortest_finish
from rllib_parse.utils.compiled import (
    INT,
    MATRIX,
    NONE,
    VECTOR,
    Record,
    grown,
    jit,
    jit_no_alloc,
    record,
)

RUNNING, PARSED, STUCK, STEP_LIMIT, CAPACITY = map(int, Status)
NO_LIMIT = 1 << 62
EDGE_COUNT, CANDIDATE_COUNT, FIRST_ACTION = range(3)  # The columns of a pool's `sizes`.
REPAIR_WORDS = 2  # See `_gold_costs`.


class EpisodeType(types.StructRef):
    pass


class PoolType(types.StructRef):
    pass


EPISODE = record(
    EpisodeType,
    chart=CHART,
    forest=FOREST,  # Whichever of these two is not the target is empty.
    gold=GOLD,
    route=ROUTE,
    gold_built=INT,
    choices=VECTOR,  # NONE for a masked action.
    steps=INT,
    masked=INT,
    total=types.float64,
    status=INT,
)
POOL = record(
    PoolType,
    episodes=types.ListType(EPISODE),  # By slot.
    sizes=MATRIX,  # By slot. Reading these is much quicker than opening each episode.
    reward_parse=types.float64,
    reward_useful=types.float64,
    reward_useless=types.float64,
    reward_invalid=types.float64,
    end_is_marked=types.boolean,
    target_is_gold=types.boolean,
    word_budget=INT,
    step_limit=INT,
    capacity=INT,
)


@jit
def new_pool(
    rewards: tuple[float, float, float, float],
    end_is_marked: bool,
    target_is_gold: bool,
    word_budget: int,
    step_limit: int,
    capacity: int,
) -> Record:
    pool = structref.new(POOL)
    pool.episodes = typed.List.empty_list(EPISODE)
    pool.sizes = np.empty((0, 3), np.int32)
    pool.reward_parse, pool.reward_useful, pool.reward_useless, pool.reward_invalid = rewards
    pool.end_is_marked, pool.step_limit, pool.capacity = end_is_marked, step_limit, capacity
    pool.target_is_gold, pool.word_budget = target_is_gold, word_budget
    return pool


@jit
def start(
    pool: Record,
    slot: int,
    tables: Record,
    sentence: np.ndarray,
    forest: Record,
    gold: Record,
    choices: np.ndarray,
) -> None:
    """Starts an episode in `slot`, and plays `choices` in it."""
    episode = structref.new(EPISODE)
    episode.chart, episode.forest = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget), forest
    episode.gold, episode.gold_built, episode.route = gold, 0, new_route()
    episode.choices, episode.steps, episode.masked = np.empty(64, np.int32), 0, 0
    episode.total, episode.status = 0.0, RUNNING
    while len(pool.episodes) <= slot:
        pool.episodes.append(episode)
        pool.sizes = grown(pool.sizes, len(pool.episodes))[: len(pool.episodes)]
    pool.episodes[slot] = episode
    _note_sizes(pool, slot, episode.chart)
    for choice in choices:
        step_one(pool, slot, numba.int64(choice))


@jit_no_alloc(forceinline=True)
def _note_sizes(pool: Record, slot: int, chart: Record) -> None:
    sizes = pool.sizes
    sizes[slot, EDGE_COUNT], sizes[slot, CANDIDATE_COUNT] = chart.edge_count, chart.candidate_count
    sizes[slot, FIRST_ACTION] = not chart.can_scan


@jit_no_alloc(forceinline=True)
def _is_early(pool: Record, episode: Record) -> bool:
    """Whether a self-paced scan would leave behind a gold edge over the words read."""
    is_eager = pool.target_is_gold and pool.word_budget > 0
    return is_eager and episode.gold_built < episode.gold.due[episode.chart.words_read]


@jit
def step_one(pool: Record, slot: int, choice: int) -> tuple[float, int]:
    return _step(pool, slot, pool.episodes[slot], choice)


@jit_no_alloc(forceinline=True)
def _step(pool: Record, slot: int, episode: Record, choice: int) -> tuple[float, int]:
    chart = episode.chart
    if episode.status != RUNNING:
        return 0.0, episode.status
    reward = pool.reward_invalid
    if not 0 <= choice < chart.candidate_count:
        choice = NONE
        episode.masked += 1
    else:
        added, is_early = chart.edge_count, _is_early(pool, episode)
        is_scan = chart.candidates[choice, KIND] == SCAN
        if apply_choice(chart, choice):
            if not pool.target_is_gold:
                useful = is_useful(episode.forest, chart.tables, chart.edges[added])
            elif is_scan:
                useful = not is_early
            else:
                useful = is_gold(episode.gold, chart.tables, chart.edges[added])
                episode.gold_built += useful
            reward = pool.reward_useful if useful else pool.reward_useless

    if episode.steps == len(episode.choices):
        _grow_choices(episode)
    episode.choices[episode.steps] = choice
    episode.steps += 1
    if chart.is_parsed:
        reward, episode.status = pool.reward_parse, PARSED
        if pool.target_is_gold:
            reward *= gold_f1(episode.gold, chart)
    elif chart.candidate_count == 0 or chart.is_abandoned:
        reward, episode.status = pool.reward_invalid, STUCK
    elif chart.edge_count >= pool.capacity or chart.candidate_count - chart.can_scan >= pool.capacity:
        episode.status = CAPACITY
    elif episode.steps >= pool.step_limit:
        episode.status = STEP_LIMIT
    episode.total += reward
    _note_sizes(pool, slot, chart)
    return reward, episode.status


@jit
def _grow_choices(episode: Record) -> None:
    episode.choices = grown(episode.choices, episode.steps + 1)


@jit
def step(pool: Record, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rewards, statuses = np.empty(len(slots)), np.empty(len(slots), np.int64)
    episodes = pool.episodes
    for index in range(len(slots)):
        slot = slots[index]
        rewards[index], statuses[index] = _step(pool, slot, episodes[slot], choices[index])
    return rewards, statuses


@jit
def summary(pool: Record, slot: int) -> tuple[np.ndarray, float, int, int]:
    """The choices made, the return, the status and the number of masked actions."""
    episode = pool.episodes[slot]
    return episode.choices[: episode.steps].copy(), episode.total, episode.status, episode.masked


@jit
def chart_of(pool: Record, slot: int) -> Record:
    return pool.episodes[slot].chart


@jit
def view(pool: Record, slot: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The words read, the edges, the candidates and `end_seen`. The next step changes these arrays."""
    chart = pool.episodes[slot].chart
    words, edges = chart.sentence[: chart.words_read], chart.edges[: chart.edge_count]
    return words, edges, chart.candidates[: chart.candidate_count], chart.end_seen


@jit(boundscheck=True)
def first_actions(pool: Record, slots: np.ndarray) -> np.ndarray:
    """[slots]: the action of the first candidate, which is 0 if that is scan, and otherwise 1."""
    return pool.sizes[slots, FIRST_ACTION]


@jit
def words_given_up(pool: Record, slot: int) -> np.ndarray:
    return np.flatnonzero(pool.episodes[slot].chart.gave_up)


@jit
def counts(pool: Record, slots: np.ndarray) -> np.ndarray:
    """By slot, the number of licensed scan, predict and complete actions."""
    found = np.empty((len(slots), 3), np.int64)
    for index in range(len(slots)):
        chart = pool.episodes[slots[index]].chart
        scans, completes = int(chart.can_scan), chart.complete_count
        found[index, SCAN], found[index, PREDICT], found[index, COMPLETE] = (
            scans,
            chart.candidate_count - scans - completes,
            completes,
        )
    return found


@jit
def finish(pool: Record, slot: int) -> tuple[int, np.ndarray]:
    episode = pool.episodes[slot]
    return shortest_finish(episode.forest, episode.chart, episode.route)


@jit
def finish_in(pool: Record, slot: int, forest: Record) -> tuple[int, np.ndarray]:
    """The shortest finish in `forest`, which may be that of the words read so far."""
    return shortest_finish(forest, pool.episodes[slot].chart, new_route())


@jit
def finish_gold(pool: Record, slot: int) -> tuple[int, np.ndarray]:
    episode = pool.episodes[slot]
    return gold_finish(episode.gold, episode.chart, pool.word_budget > 0)


@jit
def least_steps(tables: Record, sentence: np.ndarray, forest: Record) -> int:
    chart = new_chart(tables, sentence, numba.boolean(False), numba.int64(0))
    return shortest_finish(forest, chart, new_route())[0]


@jit
def reference_costs(pool: Record, slots: np.ndarray) -> np.ndarray:
    """An action off every shortest finish brings the end no nearer, and so loses its own reward."""
    costs, row = np.zeros(counts(pool, slots).sum(), np.float32), 0
    for slot in slots:
        chart, forest = pool.episodes[slot].chart, pool.episodes[slot].forest
        if pool.target_is_gold:
            _gold_costs(pool, pool.episodes[slot], costs[row : row + chart.candidate_count])
            row += chart.candidate_count
            continue
        remaining, verdicts = shortest_finish(forest, chart, pool.episodes[slot].route)
        by_verdict = -pool.reward_useless, -pool.reward_useful, 0.0
        for choice in range(len(verdicts) if remaining != NONE else 0):
            costs[row + choice] = by_verdict[verdicts[choice]]
        if remaining != NONE and chart.can_scan and verdicts[0] != SHORTEST:
            costs[row] = -pool.reward_invalid
        row += len(verdicts)
    return costs


@jit
def _gold_costs(pool: Record, episode: Record, costs: np.ndarray) -> None:
    """A gold edge is free, and a scan is early only if it leaves one behind in the last `REPAIR_WORDS`.

    That forgives more than the rewards do. A learner that has missed an old mistake could otherwise
    never again be shown a right scan, and would learn to try every edge before it read on.
    """
    chart, is_early = episode.chart, False
    costs[int(chart.can_scan) :] = -pool.reward_useless
    for choice in gold_candidates(episode.gold, chart):
        costs[choice] = 0
        is_early |= chart.words_read - chart.candidates[choice, END] < REPAIR_WORDS
    if chart.can_scan and chart.words_read == len(chart.sentence):
        costs[0] = -pool.reward_invalid
    elif chart.can_scan and is_early and pool.word_budget:
        costs[0] = pool.reward_useful - pool.reward_useless

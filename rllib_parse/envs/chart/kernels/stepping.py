"""The compiled rules of play of every chart environment: steps, rewards, endings and the oracle's costs.

A *pool* holds the episodes, one in each slot, and the options that they share. An episode is a chart and its
*target*, which decides which edges are rewarded as useful: the forest of all the sentence's parses, or its
gold tree.
"""

import numba
import numpy as np
from numba import typed, types
from numba.experimental import structref

from rllib_parse.core.protocol import Status
from rllib_parse.envs.chart.kernels.chart import CHART, apply_choice, new_chart
from rllib_parse.envs.chart.kernels.edges import COMPLETE, END, KIND, PREDICT, SCAN
from rllib_parse.envs.chart.kernels.forest import FOREST
from rllib_parse.envs.chart.kernels.gold import GOLD, gold_candidates, gold_f1, gold_oracle, is_gold
from rllib_parse.envs.chart.kernels.oracle import (
    ORACLE_CACHE,
    SHORTEST,
    is_useful,
    new_oracle_cache,
    shortest_finish,
)
from rllib_parse.utils.compiled import INT, MATRIX, NONE, VECTOR, Record, grown, jit, jit_no_alloc, record

RUNNING, PARSED, STUCK, STEP_LIMIT, CAPACITY = map(int, Status)
NO_LIMIT = 1 << 62
EDGE_COUNT, CANDIDATE_COUNT, FIRST_ACTION = range(3)  # The columns of a pool's `sizes`.
REPAIR_WORDS = 2  # See `write_gold_costs`.


class EpisodeType(types.StructRef):
    """The Numba type of an `EPISODE` record."""


class PoolType(types.StructRef):
    """The Numba type of a `POOL` record."""


EPISODE = record(
    EpisodeType,
    chart=CHART,
    forest=FOREST,  # Of `forest` and `gold`, the one that is not the target is empty.
    gold=GOLD,
    route=ORACLE_CACHE,  # The oracle's cache.
    gold_edges_built=INT,
    choices=VECTOR,  # The first `steps` are in use. A masked action is NONE.
    steps=INT,
    masked_actions=INT,
    total_reward=types.float64,
    status=INT,
)
POOL = record(
    PoolType,
    episodes=types.ListType(EPISODE),  # By slot.
    sizes=MATRIX,  # [slots, 3]. Reading these is much faster than opening each episode.
    reward_parse=types.float64,
    reward_useful=types.float64,
    reward_useless=types.float64,
    reward_invalid=types.float64,
    end_is_marked=types.boolean,
    target_is_gold=types.boolean,
    word_budget=INT,  # 0 unless reading is self-paced.
    step_limit=INT,
    refusal_limit=INT,
    capacity=INT,
)


@jit
def new_pool(
    rewards: tuple[float, float, float, float],
    end_is_marked: bool,
    target_is_gold: bool,
    word_budget: int,
    limits: tuple[int, int, int],
) -> Record:
    """Builds a pool with no episodes.

    `rewards` are for a parse, and for a useful, a useless and an invalid action. `limits` are on an episode's
    steps, its unlicensed actions and its rows.
    """
    pool = structref.new(POOL)
    pool.episodes = typed.List.empty_list(EPISODE)
    pool.sizes = np.empty((0, 3), np.int32)
    pool.reward_parse, pool.reward_useful, pool.reward_useless, pool.reward_invalid = rewards
    pool.end_is_marked = end_is_marked
    pool.target_is_gold = target_is_gold
    pool.word_budget = word_budget
    pool.step_limit, pool.refusal_limit, pool.capacity = limits
    return pool


@jit
def start(
    pool: Record, slot: int, tables: Record, sentence: np.ndarray, forest: Record, gold: Record
) -> None:
    """Starts an episode on `sentence`, [words], under the grammar's `tables`.

    Add new slots in order: any that were skipped would share this episode.
    """
    episode = structref.new(EPISODE)
    episode.chart = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
    episode.forest = forest
    episode.gold = gold
    episode.route = new_oracle_cache()
    episode.gold_edges_built = 0
    episode.choices = np.empty(64, np.int32)
    episode.steps = 0
    episode.masked_actions = 0
    episode.total_reward = 0.0
    episode.status = RUNNING
    while len(pool.episodes) <= slot:
        pool.episodes.append(episode)
        pool.sizes = grown(pool.sizes, len(pool.episodes))[: len(pool.episodes)]
    pool.episodes[slot] = episode
    _update_sizes(pool, slot, episode.chart)


@jit
def play_choices(pool: Record, slot: int, choices: np.ndarray) -> None:
    """Takes each of `choices`, [steps], in turn."""
    for choice in choices:
        step_one(pool, slot, numba.int64(choice))


@jit_no_alloc(forceinline=True)
def _update_sizes(pool: Record, slot: int, chart: Record) -> None:
    sizes = pool.sizes
    sizes[slot, EDGE_COUNT] = chart.edge_count
    sizes[slot, CANDIDATE_COUNT] = chart.candidate_count
    sizes[slot, FIRST_ACTION] = not chart.can_scan


@jit_no_alloc(forceinline=True)
def _is_early_to_scan(pool: Record, episode: Record) -> bool:
    """Returns whether a self-paced scan would leave unbuilt a gold edge over the words already read."""
    must_keep_up = pool.target_is_gold and pool.word_budget > 0
    return must_keep_up and episode.gold_edges_built < episode.gold.due[episode.chart.words_read]


@jit
def step_one(pool: Record, slot: int, choice: int) -> tuple[float, int]:
    """Takes one step, and returns the reward and the status. An ended episode ignores it, and earns 0."""
    return _step(pool, slot, pool.episodes[slot], choice)


@jit_no_alloc(forceinline=True)
def _step(pool: Record, slot: int, episode: Record, choice: int) -> tuple[float, int]:
    chart = episode.chart
    if episode.status != RUNNING:
        return 0.0, episode.status
    if 0 <= choice < chart.candidate_count:
        reward = _take_licensed_action(pool, episode, choice)
    else:
        reward = pool.reward_invalid
        choice = NONE
        episode.masked_actions += 1

    if episode.steps == len(episode.choices):
        _grow_choices(episode)
    episode.choices[episode.steps] = choice
    episode.steps += 1

    # The reward for a parse or a dead end replaces that of the step's edge.
    if chart.is_parsed:
        episode.status = PARSED
        reward = pool.reward_parse
        if pool.target_is_gold:
            reward *= gold_f1(episode.gold, chart)
    elif chart.candidate_count == 0 or chart.is_abandoned:
        episode.status = STUCK
        reward = pool.reward_invalid
    elif chart.edge_count >= pool.capacity or chart.candidate_count - chart.can_scan >= pool.capacity:
        episode.status = CAPACITY
    elif episode.steps >= pool.step_limit or episode.masked_actions >= pool.refusal_limit:
        episode.status = STEP_LIMIT
    episode.total_reward += reward
    _update_sizes(pool, slot, chart)
    return reward, episode.status


@jit_no_alloc(forceinline=True)
def _take_licensed_action(pool: Record, episode: Record, choice: int) -> float:
    """Applies a choice to the chart, and returns the reward for the edge that it adds."""
    chart = episode.chart
    new_edge = chart.edge_count
    is_early = _is_early_to_scan(pool, episode)
    is_scan = chart.candidates[choice, KIND] == SCAN
    if not apply_choice(chart, choice):  # A scan past the last word.
        return pool.reward_invalid
    if not pool.target_is_gold:
        useful = is_useful(episode.forest, chart.tables, chart.edges[new_edge])
    elif is_scan:
        useful = not is_early
    else:
        useful = is_gold(episode.gold, chart.tables, chart.edges[new_edge])
        episode.gold_edges_built += useful
    return pool.reward_useful if useful else pool.reward_useless


@jit
def _grow_choices(episode: Record) -> None:
    """Makes room for another choice. It is apart from `_step`, which is compiled not to allocate."""
    episode.choices = grown(episode.choices, episode.steps + 1)


@jit
def step(pool: Record, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Takes one step in each slot, and returns the rewards, [slots], and the statuses, [slots]."""
    rewards = np.empty(len(slots))
    statuses = np.empty(len(slots), np.int64)
    episodes = pool.episodes
    for index in range(len(slots)):
        slot = slots[index]
        rewards[index], statuses[index] = _step(pool, slot, episodes[slot], choices[index])
    return rewards, statuses


@jit
def summary(pool: Record, slot: int) -> tuple[np.ndarray, float, int, int]:
    """Returns the choices made, [steps], the return, the status and the number of masked actions."""
    episode = pool.episodes[slot]
    choices = episode.choices[: episode.steps].copy()
    return choices, episode.total_reward, episode.status, episode.masked_actions


@jit
def chart_of(pool: Record, slot: int) -> Record:
    """Returns the chart of the episode in `slot`."""
    return pool.episodes[slot].chart


@jit
def view(pool: Record, slot: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Returns the words read, the edges, the candidates and `end_seen`. The next step changes the arrays."""
    chart = pool.episodes[slot].chart
    words = chart.sentence[: chart.words_read]
    edges = chart.edges[: chart.edge_count]
    return words, edges, chart.candidates[: chart.candidate_count], chart.end_seen


@jit(boundscheck=True)
def first_actions(pool: Record, slots: np.ndarray) -> np.ndarray:
    """Returns the action of each slot's first candidate, [slots]: 0 if that is scan, and otherwise 1."""
    return pool.sizes[slots, FIRST_ACTION]


@jit
def words_given_up(pool: Record, slot: int) -> np.ndarray:
    """Returns the positions of the words that a self-paced reader has given up on."""
    return np.flatnonzero(pool.episodes[slot].chart.gave_up)


@jit
def action_counts(pool: Record, slots: np.ndarray) -> np.ndarray:
    """Returns the numbers of licensed scan, predict and complete actions, [slots, 3]."""
    counts = np.empty((len(slots), 3), np.int64)
    for index in range(len(slots)):
        chart = pool.episodes[slots[index]].chart
        scans = int(chart.can_scan)
        counts[index, SCAN] = scans
        counts[index, PREDICT] = chart.candidate_count - scans - chart.complete_count
        counts[index, COMPLETE] = chart.complete_count
    return counts


@jit
def finish(pool: Record, slot: int) -> tuple[int, np.ndarray]:
    """Finds the shortest finish in the episode's forest.

    Returns its number of steps, or NONE if there is no parse, and the oracle's verdict on each candidate:
    USELESS, USEFUL or SHORTEST.
    """
    episode = pool.episodes[slot]
    return shortest_finish(episode.forest, episode.chart, episode.route)


@jit
def finish_in(pool: Record, slot: int, forest: Record) -> tuple[int, np.ndarray]:
    """Does what `finish` does in another forest, such as that of the words read so far."""
    return shortest_finish(forest, pool.episodes[slot].chart, new_oracle_cache())


@jit
def finish_gold(pool: Record, slot: int) -> tuple[int, np.ndarray]:
    """Returns the number of steps that complete the gold tree, and which candidates begin such a finish."""
    episode = pool.episodes[slot]
    return gold_oracle(episode.gold, episode.chart, pool.word_budget > 0)


@jit
def least_steps(tables: Record, sentence: np.ndarray, forest: Record) -> int:
    """Returns the length of the shortest episode that parses a sentence, or NONE if it has no parse."""
    # The casts keep Numba from compiling `new_chart` again for these literal values.
    chart = new_chart(tables, sentence, numba.boolean(False), numba.int64(0))
    return shortest_finish(forest, chart, new_oracle_cache())[0]


@jit
def reference_costs(pool: Record, slots: np.ndarray) -> np.ndarray:
    """Returns the oracle's cost of each candidate of the slots, [candidates] float32."""
    costs = np.zeros(action_counts(pool, slots).sum(), np.float32)
    row = 0
    for slot in slots:
        episode = pool.episodes[slot]
        state_costs = costs[row : row + episode.chart.candidate_count]
        if pool.target_is_gold:
            write_gold_costs(pool, episode.chart, episode.gold, state_costs)
        else:
            _write_forest_costs(pool, episode, state_costs)
        row += len(state_costs)
    return costs


@jit
def _write_forest_costs(pool: Record, episode: Record, costs: np.ndarray) -> None:
    """Writes one state's costs for the forest target into zeros, which stay if there is no parse.

    An action that is on no shortest finish brings the end no nearer, so it costs just what its step does.
    """
    chart = episode.chart
    steps_to_go, verdicts = shortest_finish(episode.forest, chart, episode.route)
    if steps_to_go == NONE:
        return
    cost_by_verdict = -pool.reward_useless, -pool.reward_useful, 0.0
    for choice in range(len(verdicts)):
        costs[choice] = cost_by_verdict[verdicts[choice]]
    if chart.can_scan and verdicts[0] != SHORTEST:  # The scan would fail, since no word is left.
        costs[0] = -pool.reward_invalid


@jit
def write_gold_costs(pool: Record, chart: Record, gold: Record, costs: np.ndarray) -> None:
    """Writes one state's costs for the gold target into zeros.

    A gold edge is free. A self-paced scan is penalised as early only if it leaves unbuilt a gold edge that
    ends within the last `REPAIR_WORDS` words, which is more forgiving than the rewards are. Otherwise a
    learner that had overlooked an old mistake would never again be shown a correct scan, and would learn to
    try every edge before it read on.
    """
    is_early = False
    costs[int(chart.can_scan) :] = -pool.reward_useless
    for choice in gold_candidates(gold, chart):
        costs[choice] = 0
        is_early |= chart.words_read - chart.candidates[choice, END] < REPAIR_WORDS
    if chart.can_scan and chart.words_read == len(chart.sentence):
        costs[0] = -pool.reward_invalid
    elif chart.can_scan and is_early and pool.word_budget:
        costs[0] = pool.reward_useful - pool.reward_useless

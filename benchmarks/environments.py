"""Stepping against CartPole, and forests against NLTK."""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial

import gymnasium as gym
import numpy as np

import rllib_parse
from benchmarks.common import Row, median_seconds, medians
from rllib_parse.core.packed import Packed
from rllib_parse.envs.chart.kernels.forest import Forest

STEPS, COPIES, VECTOR_STEPS = 30_000, 256, 600


def _single_env_loop(env: gym.Env, choose: Callable) -> Callable[[], None]:
    """Returns a function that takes `STEPS` steps in the environment."""

    def work() -> None:
        observation, _ = env.reset()
        for _ in range(STEPS):
            observation, _, terminated, truncated, _ = env.step(choose(observation))
            if terminated or truncated:
                observation, _ = env.reset()

    env.reset(seed=0)
    return work


def _random_action(observation: dict) -> int:
    mask = observation["action_mask"]  # The licensed actions are consecutive, from 0 or from 1.
    return int(random.random() * np.count_nonzero(mask)) + (not mask[0])


def _vector_env_timer(env: gym.vector.VectorEnv, choose: Callable) -> Callable[[], float]:
    """Returns a function that takes `VECTOR_STEPS` steps, and returns their seconds.

    Only `step` is timed, since finding the licensed actions is the agent's work.
    """
    observations, _ = env.reset(seed=0)

    def work() -> float:
        nonlocal observations
        spent = 0.0
        for _ in range(VECTOR_STEPS):
            actions = choose(observations)
            started = time.perf_counter()
            observations = env.step(actions)[0]
            spent += time.perf_counter() - started
        return spent

    return work


def stepping(corpus: str) -> Iterator[Row]:
    """Measures the steps a second of the vector and single environments, under random policies."""
    rng = np.random.default_rng(0)

    # Action 0 is scan, which is not licensed once the end of the sentence has been seen.
    def from_packed(packed: Packed) -> np.ndarray:
        return rng.integers(packed.candidates.sizes) + packed.states["end_seen"]

    def from_padded(padded: dict) -> np.ndarray:
        sizes = [np.count_nonzero(mask) for mask in padded["action_mask"]]
        return rng.integers(sizes) + padded["end_seen"][:, 0]

    def from_moves(packed: Packed) -> np.ndarray:
        offered = packed.candidates
        return offered["action"][offered.offsets[:-1] + rng.integers(offered.sizes)]

    charts = partial(gym.make_vec, "rllib_parse/Height5-v0", COPIES, corpus=corpus)
    parsers = gym.make_vec("rllib_parse/Dependency-v0", COPIES, corpus="ewt", observations="packed")
    cartpoles = gym.make_vec("CartPole-v1", COPIES, vectorization_mode="vector_entry_point")
    baseline, packed, padded, dependency = (
        COPIES * VECTOR_STEPS / spent
        for spent in medians(
            _vector_env_timer(cartpoles, lambda _: rng.integers(2, size=COPIES)),
            _vector_env_timer(charts(observations="packed"), from_packed),
            _vector_env_timer(charts(), from_padded),
            _vector_env_timer(parsers, from_moves),
            repeats=9,
        )
    )
    against = "CartPole's vector form", baseline, "steps/s"
    yield Row("Vector environment, packed", packed, *against, "0.25x")
    yield Row("Vector environment, padded", padded, *against, "0.1x")
    yield Row("Dependency vector environment, packed", dependency, *against, "")

    paper, generated = (
        COPIES * VECTOR_STEPS / spent
        for spent in medians(
            _vector_env_timer(
                gym.make_vec("rllib_parse/Paper-v0", COPIES, corpus=corpus, observations="packed"),
                from_packed,
            ),
            _vector_env_timer(
                gym.make_vec("rllib_parse/Grammars-v0", COPIES, observations="packed"), from_packed
            ),
            repeats=9,
        )
    )
    yield Row(
        "Vector environment, a new grammar each episode",
        generated,
        "The paper track",
        paper,
        "steps/s",
        "0.5x",
    )

    cartpole, single = median_seconds(
        _single_env_loop(gym.make("CartPole-v1"), lambda _: int(random.random() * 2)),
        _single_env_loop(gym.make("rllib_parse/Height5-v0", corpus=corpus), _random_action),
    )
    yield Row("Single environment", STEPS / single, "CartPole", STEPS / cartpole, "steps/s", "0.3x")


def forests(corpus: str) -> Iterator[Row]:
    yield from (_forest_row(corpus, height) for height in (5, 6))


def _forest_row(corpus: str, height: int) -> Row:
    """Times building every 15th sentence's forest, against NLTK's chart parser with the same grammar."""
    import nltk

    task = rllib_parse.load_task(corpus, height=height)
    trees = [nltk.Tree.fromstring(str(example.tree)) for example in task.examples]
    rules = {rule for tree in trees for rule in tree.productions()}
    parser = nltk.BottomUpLeftCornerChartParser(nltk.CFG(nltk.Nonterminal("S"), list(rules)))
    sentences = [example.words for example in task.examples[::15]]
    ours, theirs = median_seconds(
        lambda: [Forest(task.grammar, task.grammar.encode(words)) for words in sentences],
        lambda: [parser.chart_parse(words) for words in sentences],
        repeats=3,
    )
    return Row(
        f"Forests, height {height}",
        len(sentences) / ours,
        "NLTK",
        len(sentences) / theirs,
        "a second",
        "100x",
    )

"""Stepping against CartPole, and forests against NLTK."""

import random
from collections.abc import Callable, Iterator

import gymnasium as gym
import numpy as np

import rllib_parse
from benchmarks.common import Row, median_seconds
from rllib_parse.parsing.forest import Forest

STEPS, COPIES, VECTOR_STEPS = 30_000, 256, 600


def _single(env: gym.Env, choose: Callable) -> Callable[[], None]:
    def work() -> None:
        observation, _ = env.reset()
        for _ in range(STEPS):
            observation, _, terminated, truncated, _ = env.step(choose(observation))
            if terminated or truncated:
                observation, _ = env.reset()

    env.reset(seed=0)
    return work


def _random_slot(observation: dict) -> int:
    mask = observation["action_mask"]  # The licensed slots are consecutive.
    return int(random.random() * np.count_nonzero(mask)) + (not mask[0])


def stepping(corpus: str) -> Iterator[Row]:
    vector = gym.make_vec("rllib_parse/Height5-v0", COPIES, corpus=corpus, observations="packed")
    stream, (packed, _) = np.random.default_rng(0), vector.reset(seed=0)

    def step_vector() -> None:
        nonlocal packed
        for _ in range(VECTOR_STEPS):
            packed = vector.step(stream.integers(packed.candidates.sizes) + packed.states["end_seen"])[0]

    parsers = gym.make_vec("rllib_parse/Dependency-v0", COPIES, corpus="ewt", observations="packed")
    states, _ = parsers.reset(seed=0)

    def step_parsers() -> None:
        nonlocal states
        for _ in range(VECTOR_STEPS):
            offered = states.candidates
            states = parsers.step(offered["action"][offered.offsets[:-1] + stream.integers(offered.sizes)])[0]

    cartpole = _single(gym.make("CartPole-v1"), lambda _: int(random.random() * 2))
    single = _single(gym.make("rllib_parse/Height5-v0", corpus=corpus), _random_slot)
    cartpole_time, single_time, vector_time, parsers_time = median_seconds(
        cartpole, single, step_vector, step_parsers, repeats=9
    )
    baseline = "CartPole", STEPS / cartpole_time, "steps/s"
    yield Row("Vector environment, 256 copies, packed", COPIES * VECTOR_STEPS / vector_time, *baseline, "5x")
    yield Row("Single environment", STEPS / single_time, *baseline, "0.3x")
    yield Row("Dependency vector environment", COPIES * VECTOR_STEPS / parsers_time, *baseline, "")


def forests(corpus: str) -> Iterator[Row]:
    yield from (_forest_row(corpus, height) for height in (5, 6))


def _forest_row(corpus: str, height: int) -> Row:
    import nltk

    task = rllib_parse.load_task(corpus, height=height)
    rules = {rule for one in task.examples for rule in nltk.Tree.fromstring(str(one.tree)).productions()}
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

"""The size of replay, and memory over a long run."""

import tempfile
import tracemalloc
from collections.abc import Iterator

import numpy as np
import psutil

import rllib_parse
from benchmarks.common import Row
from rllib_parse.utils.types import Results

SOAK_MINUTES, REPLAY_STEPS = 20, 50_000


def replay(corpus: str) -> Iterator[Row]:
    for height, reach in ((5, "under 2,000"), (7, "under 8,000")):
        size = _replay_bytes(corpus, height)
        yield Row(f"Replay, height {height}", size, "", None, "bytes a step", reach, "the oracle's episodes")


def _replay_bytes(corpus: str, height: int) -> float:
    """Returns the bytes that a step takes in a replay buffer of the oracle's episodes.

    The shortest episodes are the worst case, since most of an episode's size is its overhead.
    """
    from rllib_parse.envs.chart.encoders.boundary import BoundaryOptions
    from rllib_parse.nn.building import build_model
    from rllib_parse.rllib.algorithms.dqn import Replay
    from rllib_parse.rllib.collector import Collector

    env = rllib_parse.make_packed("rllib_parse/Chart-v0", corpus=corpus, height=height)
    model = build_model(env.task, BoundaryOptions(hidden_size=4))
    collector = Collector(env, model, 64, np.random.default_rng(0))

    def oracle(*_: object) -> np.ndarray:
        return np.array([env.shortest_finish(slot)[1][0] for slot in collector.slots])

    tracemalloc.start()
    buffer = Replay(REPLAY_STEPS)
    buffer.add(collector.collect(300, oracle, whole_episodes=True).fragments)
    steps = buffer.steps
    episodes = len(buffer.episodes)
    held = tracemalloc.get_traced_memory()[0]
    del buffer
    freed = held - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    # Numba allocates each episode's choices, out of tracemalloc's sight: 4 bytes a step, and a header.
    return (freed + 4 * steps + 128 * episodes) / steps


def soak(corpus: str) -> Iterator[Row]:
    """Checks that memory stays flat over two long runs."""
    dqn = {"corpus": corpus, "height": 5, "replay_capacity": REPLAY_STEPS}
    yield _soaked("DQN", minutes=SOAK_MINUTES, **dqn)
    yield _soaked("best on generated grammars", config="best", track="grammars", steps=1_000_000)


def _soaked(name: str, **options: object) -> Row:
    """Trains, and compares the memory of all its processes in the last quarter and in the first.

    Sampling starts only once a replay buffer would be full.
    """
    samples = []

    def watch(result: Results) -> None:
        if result["steps"] > 2 * REPLAY_STEPS:
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            megabytes = sum(process.memory_info().rss for process in processes) / 1e6
            samples.append((result["seconds"], megabytes))

    with tempfile.TemporaryDirectory() as out:
        rllib_parse.train(out=out, watcher=watch, **options)
    quarters = [float(np.median(part)) for part in np.array_split([size for _, size in samples], 4)]
    note = (
        f"from minute {samples[0][0] / 60:.0f}, by quarter: {', '.join(f'{size:,.0f}' for size in quarters)}"
    )
    return Row(
        f"Memory of {name} and Ray, at the end",
        quarters[-1],
        "in the first quarter",
        quarters[0],
        "MB",
        "flat",
        note,
    )

"""The fixed read/write schedules that serve as baselines. They use the same translator as the agent."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate

from rllib_parse.core.metrics import episode_metrics, summarise
from rllib_parse.core.protocol import Status
from rllib_parse.core.references import reference_results
from rllib_parse.envs.translation.corpus import Words
from rllib_parse.envs.translation.packed import PackedTranslationEnv, Source, extend_output
from rllib_parse.envs.translation.scores import METRICS
from rllib_parse.envs.translation.table import COMMIT
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results

# Maps the number of source words read to the most target words that may have been emitted. None is no limit.
Schedule = Callable[[int], int | None]


def wait_k(k: int, read: int) -> int:
    """The wait-k schedule (Ma et al., 2019), which stays k words behind the source.

    It can emit part of a translation, which none of the agent's actions does.
    """
    return max(0, read - k + 1)


SCHEDULES: dict[str, Schedule] = {
    "batch": lambda _: 0,
    "monotone": lambda _: None,
    **{f"wait-{k}": partial(wait_k, k) for k in range(1, 8)},
}


def scheduled(source: Source, schedule: Schedule) -> list[Words]:
    """Returns the output after each step, when every step commits to as many words as the schedule allows."""
    partial_translations = [
        offers[COMMIT].words[: schedule(read)] for read, offers in enumerate(source.offers[:-1], 1)
    ]
    return list(accumulate([*partial_translations, source.full_translation], extend_output))


def metrics_of_outputs(source: Source, outputs: list[Words]) -> dict[str, float]:
    """Returns the metrics of an episode that has these outputs after each step."""
    episode_return = sum(source.reward(step, output) for step, output in enumerate(outputs))
    optimal_return, _ = source.best
    metrics = episode_metrics(episode_return, len(outputs), optimal_return, Status.PARSED, 0)
    return metrics | source.tallies(outputs)


def baselines(env: PackedTranslationEnv) -> dict[str, Results]:
    """Returns the results of each schedule, of the random policy and of the oracle."""
    sources = list(map(env.prepared, env.examples))
    results = {
        name: summarise(
            [metrics_of_outputs(source, scheduled(source, schedule)) for source in sources], METRICS
        )
        for name, schedule in tracked(SCHEDULES.items(), "Playing the baselines")
    }
    return results | reference_results(env, ("bad", "optimal"))

"""The policies that need no training. All use the agent's translator."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate

from rllib_parse.core.family import Results
from rllib_parse.core.metrics import episode_metrics
from rllib_parse.core.protocol import Status
from rllib_parse.core.references import reference_results
from rllib_parse.core.summary import summarise
from rllib_parse.envs.translation.corpus import Words
from rllib_parse.envs.translation.packed import PackedTranslationEnv
from rllib_parse.envs.translation.scores import METRICS
from rllib_parse.envs.translation.sentence import Source, extended
from rllib_parse.envs.translation.table import COMMIT
from rllib_parse.utils.progress import tracked

Allowance = Callable[[int], int | None]  # From the words read, to the most that may have been said.


def wait_k(k: int, read: int) -> int:
    """It stays k words behind (Ma et al. 2019). So it can say part of a translation, which no action does."""
    return max(0, read - k + 1)


SCHEDULES: dict[str, Allowance] = {
    "batch": lambda _: 0,
    "monotone": lambda _: None,
    **{f"wait-{k}": partial(wait_k, k) for k in range(1, 8)},
}


def scheduled(source: Source, allowance: Allowance) -> list[Words]:
    """By step, the output so far."""
    early = [own[COMMIT].words[: allowance(read)] for read, own in enumerate(source.offers[:-1], 1)]
    return list(accumulate([*early, source.whole], extended))


def figures_of(source: Source, outputs: list[Words]) -> dict[str, float]:
    total = sum(source.reward(step, said) for step, said in enumerate(outputs))
    return episode_metrics(total, len(outputs), source.best[0], Status.PARSED, 0) | source.tallies(outputs)


def baselines(env: PackedTranslationEnv) -> dict[str, Results]:
    sources = list(map(env.prepared, env.examples))
    found = {
        name: summarise([figures_of(source, scheduled(source, allowance)) for source in sources], METRICS)
        for name, allowance in tracked(SCHEDULES.items(), "Playing the baselines")
    }
    return found | reference_results(env, ("bad", "optimal"))

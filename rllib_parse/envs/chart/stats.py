"""The `stats` command for the chart environment: grammar and forest sizes, and the baselines' results."""

import math
from statistics import fmean

import numpy as np

from rllib_parse.core.protocol import Player
from rllib_parse.envs.chart import baselines
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.sentence import ChartSentence
from rllib_parse.evaluation.records import cached_baselines
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results


def corpus_stats(env: PackedChartEnv) -> Results:
    """Returns the statistics of a task that comes from a corpus, over the environment's split."""
    sentences = [env.prepared(example) for example in env.examples]
    parse_counts = [sentence.forest.count_parses() for sentence in tracked(sentences, "Building forests")]
    results, licensed_per_step = _play_baselines(env)
    _, predicts_per_step, completes_per_step = licensed_per_step
    estimates = [
        _paper_estimate(sentence, parse_count)
        for sentence, parse_count in zip(sentences, parse_counts, strict=True)
        if parse_count
    ]
    optimal_steps = [sentence.optimal_steps for sentence in sentences if sentence.optimal_steps]
    return {
        "name": env.task.name,
        "trees": len(sentences),
        "splits": env.task.split_sizes(),
        "rules": len(env.grammar.rules),
        "categories": len(env.grammar.categories),
        "words": len(env.grammar.words),
        "max_rhs": env.grammar.max_rhs,
        "longest_sentence": max(len(sentence.words) for sentence in sentences),
        "mean_edges": fmean(sentence.forest.edge_count for sentence in sentences),
        "mean_useful_edges": fmean(sentence.forest.useful_count for sentence in sentences),
        "mean_parses": fmean(map(_as_float, parse_counts)),
        "infinitely_ambiguous": parse_counts.count(math.inf),
        "no_parse": parse_counts.count(0),
        "predicts_per_step": predicts_per_step,
        "completes_per_step": completes_per_step,
        "optimal_steps": fmean(optimal_steps) if optimal_steps else None,
        "optimal_return": results["oracle"]["optimal_return"],
        "random_return": results["random"]["return"],
        "paper_estimate_steps": fmean(steps for steps, _ in estimates) if estimates else None,
        "paper_estimate_return": fmean(reward for _, reward in estimates) if estimates else None,
        "baselines": results,
        "selection": env.task.selection,
    }


def tier_stats(env: PackedChartEnv) -> Results:
    """Returns the statistics of a tier, over its test split. `splits` counts grammars."""
    env = env.variant(split="test")
    sizes = [_sizes(env.prepared(example)) for example in tracked(env.examples, "Building forests")]
    results = cached_baselines(env.task, env)
    return {
        "name": env.task.name,
        "splits": env.task.split_sizes(),
        **{f"mean_{name}": fmean(row[name] for row in sizes) for name in sizes[0]},
        "optimal_steps": results["oracle"]["steps"],
        "tests": {env.task.name: len(env.examples)},
        "baselines": results,
        "selection": env.task.selection,
    }


def _sizes(sentence: ChartSentence) -> dict[str, int]:
    return {
        "rules": len(sentence.grammar.rules),
        "categories": len(sentence.grammar.categories),
        "sentence_length": len(sentence.words),
        "edges": sentence.forest.edge_count,
        "useful_edges": sentence.forest.useful_count,
    }


def _play_baselines(env: PackedChartEnv) -> tuple[dict[str, Results], list[float]]:
    """Returns the baselines' results, and the mean scans, predicts and completes licensed in random play."""
    rng = np.random.default_rng(0)
    licensed_totals = np.zeros(3)
    step_count = 0

    def counting_random(env: PackedChartEnv) -> Player:
        player = baselines.random(env, rng)

        def choose(slots: np.ndarray) -> np.ndarray:
            nonlocal licensed_totals, step_count
            licensed_totals += env.action_counts(slots).sum(0)
            step_count += len(slots)
            return player(slots)

        return choose

    results = baselines.baseline_results(env, counting_random)
    return results, (licensed_totals / step_count).tolist()


def _as_float(count: int | float) -> float:
    """Converts a number of parses, which may be too large for a float."""
    return float(count) if count < 1e300 else math.inf


def _paper_estimate(sentence: ChartSentence, parse_count: int | float) -> tuple[float, float]:
    """Returns the paper's estimates of the optimal steps and return.

    They are the number of useful edges, and their total reward, divided by the number of parses.
    """
    forest, options = sentence.forest, sentence.options
    reward = options.reward_useful * forest.useful_count + options.reward_parse * forest.count_root_edges()
    return forest.useful_count / _as_float(parse_count), reward / _as_float(parse_count)

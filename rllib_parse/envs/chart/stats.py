"""The figures that describe a rung."""

import math
from statistics import fmean
from typing import Any

import numpy as np

from rllib_parse.core.protocol import Player
from rllib_parse.envs.chart import baselines
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.sentence import ChartSentence
from rllib_parse.evaluation.records import baselines_of
from rllib_parse.utils.progress import tracked


def rung_stats(env: PackedChartEnv) -> dict[str, Any]:
    sentences = [env.prepared(example) for example in env.examples]
    parses = [prepared.forest.count_parses() for prepared in tracked(sentences, "Building forests")]
    offered, stream = np.zeros(4), np.random.default_rng(0)

    def counting_random(env: PackedChartEnv) -> Player:
        player = baselines.random(env, stream)

        def choose(slots: np.ndarray) -> np.ndarray:
            offered[:] += [*env.action_counts(slots).sum(0), len(slots)]
            return player(slots)

        return choose

    results = baselines.baseline_results(env, counting_random)
    _, predicts, completes, random_steps = offered.tolist()
    estimates = [
        _paper_estimate(prepared, count) for prepared, count in zip(sentences, parses, strict=True) if count
    ]
    optimal_steps = [prepared.optimal_steps for prepared in sentences if prepared.optimal_steps]
    return {
        "name": env.task.name,
        "trees": len(sentences),
        "splits": env.task.split_sizes(),
        "rules": len(env.grammar.rules),
        "categories": len(env.grammar.categories),
        "words": len(env.grammar.words),
        "max_rhs": env.grammar.max_rhs,
        "longest_sentence": max(len(prepared.words) for prepared in sentences),
        "mean_edges": fmean(prepared.forest.edge_count for prepared in sentences),
        "mean_useful_edges": fmean(prepared.forest.useful_count for prepared in sentences),
        "mean_parses": fmean(map(_as_float, parses)),
        "infinitely_ambiguous": parses.count(math.inf),
        "no_parse": parses.count(0),
        "predicts_per_step": predicts / random_steps,
        "completes_per_step": completes / random_steps,
        "optimal_steps": fmean(optimal_steps) if optimal_steps else None,
        "optimal_return": results["oracle"]["optimal_return"],
        "random_return": results["random"]["return"],
        "paper_estimate_steps": fmean(steps for steps, _ in estimates) if estimates else None,
        "paper_estimate_return": fmean(reward for _, reward in estimates) if estimates else None,
        "baselines": results,
        "selection": env.task.selection,
    }


def _as_float(count: int | float) -> float:
    return float(count) if count < 1e300 else math.inf


def _paper_estimate(prepared: ChartSentence, parses: int | float) -> tuple[float, float]:
    """The paper's guess at the ceiling: the useful edges and their rewards, shared among the parses."""
    forest, options = prepared.forest, prepared.options
    reward = options.reward_useful * forest.useful_count + options.reward_parse * forest.finishing_edges()
    return forest.useful_count / _as_float(parses), reward / _as_float(parses)


def tier_stats(env: PackedChartEnv) -> dict[str, Any]:
    """Over the test grammars. Its `splits` count grammars."""
    env = env.variant(split="test")
    figures = [
        (
            len(one.grammar.rules),
            len(one.grammar.categories),
            len(one.words),
            one.forest.edge_count,
            one.forest.useful_count,
        )
        for one in map(env.prepared, tracked(env.examples, "Building forests"))
    ]
    names = "rules", "categories", "sentence_length", "edges", "useful_edges"
    results = baselines_of(env.task, env)
    return {
        "name": env.task.name,
        "splits": env.task.split_sizes(),
        **{f"mean_{name}": fmean(own) for name, own in zip(names, zip(*figures, strict=True), strict=True)},
        "optimal_steps": results["oracle"]["steps"],
        "tests": {env.task.name: len(env.examples)},
        "baselines": results,
        "selection": env.task.selection,
    }

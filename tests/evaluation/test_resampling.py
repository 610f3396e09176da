"""The intervals' coverage, by simulation."""

import numpy as np
import pytest

from rllib_parse.core.metrics import Metrics
from rllib_parse.evaluation.intervals import Resampler, RunColumns
from rllib_parse.runs.compare import paired_comparison

SENTENCES, TRIALS = [f"s{number:03}" for number in range(100)], 200


def five_runs(rng, difficulty, seed_spread, has_folds, shift=0.0):
    """A regret is the sentence's difficulty, the seed's luck and noise. The true mean is 3 + `shift`."""
    runs = []
    for run in range(5):
        fold = slice(run, None, 5) if has_folds else slice(None)
        regrets = difficulty + shift + seed_spread * rng.normal() + rng.exponential(size=len(SENTENCES))
        runs.append(RunColumns(SENTENCES[fold], {"regret": regrets[fold].tolist()}))
    return runs


@pytest.mark.parametrize("has_folds", [True, False])
@pytest.mark.parametrize("seed_spread", [0, 0.15, 1])
def test_an_interval_holds_the_true_mean_about_95_times_in_100(has_folds, seed_spread):
    rng, resampler, held = np.random.default_rng(1), Resampler(SENTENCES, Metrics()), 0
    for _ in range(TRIALS):
        runs = five_runs(rng, rng.exponential(2, len(SENTENCES)), seed_spread, has_folds)
        _, low, high = resampler.resampled(runs, "regret").estimate()
        held += low <= 3 <= high
    assert 0.91 <= held / TRIALS <= 0.995


@pytest.mark.parametrize("has_folds", [True, False])
def test_two_sets_of_seeds_seldom_differ_and_pairing_finds_a_small_real_gain(has_folds):
    rng = np.random.default_rng(2)

    def verdict(shift):
        difficulty = rng.exponential(20, len(SENTENCES))
        sides = [five_runs(rng, difficulty, 0.1, has_folds, side_shift) for side_shift in (0, shift)]
        return paired_comparison(*sides, "regret", False, Metrics())

    assert sum(verdict(0)["better"] is not None for _ in range(80)) <= 7
    comparisons = [verdict(0.8) for _ in range(10)]
    assert all(
        comparison["better"] == "a" and comparison["probability_of_improvement"] > 0.75
        for comparison in comparisons
    )
    assert all(comparison["a"]["high"] > comparison["b"]["low"] for comparison in comparisons)


def test_the_interquartile_mean_and_the_probability_of_improvement():
    a, b = (
        [RunColumns(["s"], {"regret": [regret]}) for regret in regrets]
        for regrets in ([1, 2, 3, 100], [3, 3])
    )
    comparison = paired_comparison(a, b, "regret", False, Metrics())
    assert (comparison["a"]["interquartile_mean"], comparison["probability_of_improvement"]) == (2.5, 2.5 / 4)
    assert (comparison["difference"], comparison["better"]) == (23.5, None)

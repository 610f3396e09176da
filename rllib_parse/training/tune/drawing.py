"""Draws a sweep's settings. A draw depends only on the seed and the earlier trials, so a search can go on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ray import tune
from ray.tune.search.variant_generator import generate_variants

from rllib_parse.training.tune.record import RUNNING, TrialRecord
from rllib_parse.training.tune.search_space import Space, SweepPlan

DOMAINS: dict[str, Callable[[list], Any]] = {
    "grid": tune.grid_search,
    "choice": tune.choice,
    "uniform": lambda ends: tune.uniform(*ends),
    "log_uniform": lambda ends: tune.loguniform(*ends),
    "integer": lambda ends: tune.randint(ends[0], ends[1] + 1),
}


def domain(space: Space) -> Any:
    return DOMAINS[space.kind](space.values)


class RandomDraws:
    def __init__(self, plan: SweepPlan, _: Sequence[TrialRecord]) -> None:
        spec = {"config": {name: domain(space) for name, space in plan.spaces.items()}}
        stream = np.random.default_rng(plan.options.search_seed)
        self._settings = [
            variant["config"]
            for _ in range(plan.options.trials)
            for _, variant in generate_variants(spec, random_state=stream)
        ]
        self.total = len(self._settings)

    def after(self, earlier: Sequence[TrialRecord]) -> dict[str, Any]:
        return self._settings[len(earlier)]


class OptunaDraws:
    def __init__(self, plan: SweepPlan, earlier: Sequence[TrialRecord]) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.plan, self.total = plan, plan.options.trials
        self._sampler = optuna.samplers.TPESampler(seed=plan.options.search_seed)
        for count in range(len(earlier)):  # Its random stream goes on from where it was.
            self.after(earlier[:count])

    def after(self, earlier: Sequence[TrialRecord]) -> dict[str, Any]:
        import optuna

        plan, objective = self.plan, self.plan.measures[0]
        spaces = {name: _distribution(space) for name, space in plan.spaces.items()}
        direction: Any = "maximize" if plan.metrics.higher_is_better else "minimize"
        study = optuna.create_study(sampler=self._sampler, direction=direction)
        study.add_trials(
            optuna.create_trial(params=one.settings, distributions=spaces, value=one.history[-1][objective])
            for one in earlier
            if one.history and one.status != RUNNING and not one.has_failed
        )
        return study.ask(spaces).params


def _distribution(space: Space) -> Any:
    from optuna import distributions

    if space.kind == "choice":
        return distributions.CategoricalDistribution(space.values)
    if space.kind == "integer":
        return distributions.IntDistribution(*space.values)
    return distributions.FloatDistribution(space.values[0], space.values[1], log=space.kind == "log_uniform")

"""Draws a sweep's settings. A draw depends only on the seed and the earlier trials, so a search can go on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from ray import tune
from ray.tune.search.variant_generator import generate_variants

from rllib_parse.runs.sweeps.record import RUNNING, TrialRecord
from rllib_parse.runs.sweeps.search_space import LISTS, Space, SweepPlan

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
    def __init__(self, plan: SweepPlan, earlier: Sequence[TrialRecord]) -> None:
        spec = {"config": {name: domain(space) for name, space in plan.spaces.items()}}
        stream = np.random.default_rng(plan.options.search_seed)
        self._settings: list[dict[str, Any]] = []
        for _ in range(plan.options.trials):
            # Points of the grid are the same if they differ only in settings whose conditions fail.
            points: dict[str, dict[str, Any]] = {}
            for _, variant in generate_variants(spec, random_state=stream):
                drawn = plan.active(variant["config"])
                point = {name: value for name, value in drawn.items() if plan.spaces[name].kind == "grid"}
                points.setdefault(repr(point), drawn)
            self._settings += points.values()
        self.total = len(self._settings)

    def after(self, earlier: Sequence[TrialRecord]) -> dict[str, Any]:
        return self._settings[len(earlier)]


class OptunaDraws:
    def __init__(self, plan: SweepPlan, earlier: Sequence[TrialRecord]) -> None:
        import optuna

        self.plan, self.total = plan, plan.options.trials
        self._sampler = optuna.samplers.TPESampler(seed=plan.options.search_seed)
        for count in range(len(earlier)):  # Its random stream goes on from where it was.
            self.after(earlier[:count])

    def after(self, earlier: Sequence[TrialRecord]) -> dict[str, Any]:
        plan = self.plan
        ended = [
            trial for trial in earlier if trial.history and trial.status != RUNNING and not trial.has_failed
        ]
        scores = [(trial.settings, trial.history[-1][plan.measures[0]]) for trial in ended]
        distributions = {name: _distribution(space) for name, space in plan.spaces.items()}
        drawn = optuna_study(plan, scores, self._sampler).ask(distributions).params
        return plan.active(
            {
                name: space.values[drawn[name]] if space.kind in LISTS else drawn[name]
                for name, space in plan.spaces.items()
            }
        )


def optuna_study(
    plan: SweepPlan, scores: Sequence[tuple[Mapping[str, Any], float]], sampler: Any = None
) -> Any:
    """Returns a study with a trial for each pair of settings and score. Listed values become indices."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    direction: Any = "maximize" if plan.metrics.higher_is_better else "minimize"
    study = optuna.create_study(sampler=sampler, direction=direction)
    for settings, score in scores:
        spaces = {name: plan.spaces[name] for name in settings}
        params = {
            name: space.values.index(settings[name]) if space.kind in LISTS else settings[name]
            for name, space in spaces.items()
        }
        distributions = {name: _distribution(space) for name, space in spaces.items()}
        study.add_trial(optuna.create_trial(params=params, distributions=distributions, value=score))
    return study


def _distribution(space: Space) -> Any:
    from optuna import distributions

    if space.kind in LISTS:
        return distributions.CategoricalDistribution(range(len(space.values)))
    if space.kind == "integer":
        return distributions.IntDistribution(*space.values)
    return distributions.FloatDistribution(space.values[0], space.values[1], log=space.kind == "log_uniform")

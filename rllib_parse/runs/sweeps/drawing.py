"""Draws a sweep's settings, at random or with Optuna.

A draw depends only on the search's seed and on the record of the earlier trials, so a search resumes from
JSON and draws what it would have drawn.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from ray import tune
from ray.tune.search.sample import Domain
from ray.tune.search.variant_generator import generate_variants

from rllib_parse.runs.sweeps.record import RUNNING, TrialRecord
from rllib_parse.runs.sweeps.search_space import LISTS, Space, SweepPlan
from rllib_parse.utils.types import Settings

if TYPE_CHECKING:
    import optuna


def tune_domain(space: Space) -> Domain | Settings:
    """Returns Tune's form of a search space. That of a grid is a plain mapping."""
    if space.kind == "grid":
        return tune.grid_search(space.values)
    if space.kind == "choice":
        return tune.choice(space.values)
    low, high = space.values
    if space.kind == "integer":
        return tune.randint(low, high + 1)
    return tune.loguniform(low, high) if space.kind == "log_uniform" else tune.uniform(low, high)


class RandomDraws:
    """Random search, with `trials` draws for each point of any grid. All of them are made at the start."""

    def __init__(self, plan: SweepPlan, earlier: Sequence[TrialRecord]) -> None:
        spec = {"config": {name: tune_domain(space) for name, space in plan.spaces.items()}}
        rng = np.random.default_rng(plan.options.search_seed)
        self._draws: list[Settings] = []
        for _ in range(plan.options.trials):
            # Points of the grid are the same if they differ only in settings whose conditions fail.
            by_grid_point: dict[str, Settings] = {}
            for _, variant in generate_variants(spec, random_state=rng):
                drawn = plan.active(variant["config"])
                point = {name: value for name, value in drawn.items() if plan.spaces[name].kind == "grid"}
                by_grid_point.setdefault(repr(point), drawn)
            self._draws += by_grid_point.values()
        self.total = len(self._draws)

    def after(self, earlier: Sequence[TrialRecord]) -> Settings:
        """Returns the settings of the trial that follows the `earlier` ones."""
        return self._draws[len(earlier)]


class OptunaDraws:
    """Optuna's TPE sampler, on a study that is rebuilt from the record for each draw.

    Tune's `OptunaSearch` cannot take its place, since it resumes only from a pickle. It accepts no earlier
    scores for a conditional space, and when it is given them for a plain space, it repeats the earlier draws.
    """

    def __init__(self, plan: SweepPlan, earlier: Sequence[TrialRecord]) -> None:
        import optuna

        self.plan = plan
        self.total = plan.options.trials
        self._sampler = optuna.samplers.TPESampler(seed=plan.options.search_seed)
        for count in range(len(earlier)):  # Repeating the draws brings the sampler's generator up to date.
            self.after(earlier[:count])

    def after(self, earlier: Sequence[TrialRecord]) -> Settings:
        """Returns the next trial's settings, given the last scores of the `earlier` ones that have ended."""
        plan = self.plan
        scores = [
            (trial.settings, trial.history[-1][plan.measures[0]])
            for trial in earlier
            if trial.history and trial.status != RUNNING and not trial.has_failed
        ]
        distributions = {name: _distribution(space) for name, space in plan.spaces.items()}
        params = optuna_study(plan, scores, self._sampler).ask(distributions).params
        drawn = {
            name: space.values[params[name]] if space.kind in LISTS else params[name]
            for name, space in plan.spaces.items()
        }
        return plan.active(drawn)


def optuna_study(
    plan: SweepPlan,
    scores: Sequence[tuple[Settings, float]],
    sampler: optuna.samplers.BaseSampler | None = None,
) -> optuna.Study:
    """Returns a study with a trial for each pair of settings and score. Listed values become indices."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=sampler, direction="maximize" if plan.metrics.higher_is_better else "minimize"
    )
    for settings, score in scores:
        spaces = {name: plan.spaces[name] for name in settings}
        params = {
            name: space.values.index(settings[name]) if space.kind in LISTS else settings[name]
            for name, space in spaces.items()
        }
        distributions = {name: _distribution(space) for name, space in spaces.items()}
        study.add_trial(optuna.create_trial(params=params, distributions=distributions, value=score))
    return study


def _distribution(space: Space) -> optuna.distributions.BaseDistribution:
    from optuna import distributions

    if space.kind in LISTS:
        return distributions.CategoricalDistribution(range(len(space.values)))
    low, high = space.values
    if space.kind == "integer":
        return distributions.IntDistribution(low, high)
    return distributions.FloatDistribution(low, high, log=space.kind == "log_uniform")

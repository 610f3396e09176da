"""Runs a sweep's search on Ray Tune."""

import os
import pickle
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from pyarrow.fs import FileSelector, FileSystem
from ray import cloudpickle, tune
from ray.tune.search import BasicVariantGenerator

from rllib_parse.core.errors import warn
from rllib_parse.training.engine.cluster import has_other_nodes, variables
from rllib_parse.training.runs.data import RunData
from rllib_parse.training.sweeps.search_space import RANGES, Space, SweepPlan
from rllib_parse.training.sweeps.stopping import Breeding, Halving, Plain, fit
from rllib_parse.training.sweeps.trials import Progress, Trial, last_line, trial_bundles

DOMAINS: dict[str, Callable[[list], Any]] = {
    "grid": tune.grid_search,
    "choice": tune.choice,
    "uniform": lambda ends: tune.uniform(*ends),
    "log_uniform": lambda ends: tune.loguniform(*ends),
    "integer": lambda ends: tune.randint(ends[0], ends[1] + 1),
}
TUNE_VARIABLES = {
    "TUNE_GLOBAL_CHECKPOINT_S": "1",  # A trial that ended after the last record would be run again.
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


class Storage(NamedTuple):
    filesystem: FileSystem
    parent: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.parent}/{self.name}"

    def holds_search(self) -> bool:
        return tune.Tuner.can_restore(self.path, self.filesystem)

    def check_records(self) -> None:
        """Tune overwrites its records in place, so a kill or a full disk can leave one cut short."""
        for file in self.filesystem.get_file_info(FileSelector(self.path, recursive=True)):
            if file.base_name == "error.pkl" and not file.size:  # Only why a trial failed is lost.
                self.filesystem.delete_file(file.path)
            elif file.is_file and file.base_name.startswith(
                ("basic-variant-state", "search", "callback-states")
            ):
                with self.filesystem.open_input_stream(file.path) as stream:
                    cloudpickle.loads(stream.readall())

    def set_aside(self) -> None:
        """Makes way for the same search from its start, and keeps any trials."""
        if all(one.is_file for one in self.filesystem.get_file_info(FileSelector(self.path))):
            self.filesystem.delete_dir(self.path)
            return
        aside = f"{self.path}-damaged-{time.strftime('%Y%m%d-%H%M%S')}"
        warn(f"Tune's record of the search is damaged, so it starts again. The old trials are in {aside}")
        self.filesystem.move(self.path, aside)


class Outcome(NamedTuple):
    trial: str
    settings: dict[str, Any]
    status: str  # complete, stopped, or failed with the reason.
    history: list[dict[str, float]]  # The steps, seconds and validation measures at each stage.


def search(
    plan: SweepPlan, materials: dict[str, RunData], storage: Storage, retry: bool = False
) -> list[Outcome]:
    """With `retry`, failed trials go on too: whatever stopped the search may be what they failed of."""
    trainable = tune.with_resources(
        tune.with_parameters(Trial, plan=plan, materials=materials),
        lambda settings: tune.PlacementGroupFactory(trial_bundles(plan, settings)),
    )
    options = plan.options
    # A searcher learns more if few trials wait, but a cluster grows only for those that do.
    waiting = (options.concurrent or 16) if has_other_nodes() else 1
    with variables(TUNE_VARIABLES | {"TUNE_MAX_PENDING_TRIALS_PG": str(waiting)}):
        if not (tuner := _restored(plan, storage, trainable, retry)):
            tuner = tune.Tuner(
                trainable,
                param_space={name: _domain(space) for name, space in plan.spaces.items()},
                tune_config=tune.TuneConfig(
                    metric=plan.measures[0],
                    mode="max" if plan.metrics.higher_is_better else "min",
                    search_alg=_searcher(plan),
                    scheduler=_scheduler(plan),
                    num_samples=options.trials,
                    max_concurrent_trials=options.concurrent if options.searcher == "optuna" else None,
                    time_budget_s=options.minutes and 60 * options.minutes,
                    reuse_actors=True,
                    trial_name_creator=lambda trial: trial.trial_id,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    name=storage.name,
                    storage_path=storage.parent,
                    storage_filesystem=storage.filesystem,
                    checkpoint_config=tune.CheckpointConfig(
                        num_to_keep=None if options.scheduler == "pbt" else 2, checkpoint_frequency=1
                    ),
                    failure_config=tune.FailureConfig(max_failures=options.retries),
                    callbacks=[Progress(plan.measures[0])],
                    verbose=0,
                ),
            )
        results = fit(tuner, storage.path)
    return [_outcome(result, plan.measures) for result in results]


def _restored(plan: SweepPlan, storage: Storage, trainable: Any, retry: bool) -> tune.Tuner | None:
    """None if there is no search to go on with."""
    if not storage.holds_search():
        return None
    try:
        storage.check_records()
        tuner = tune.Tuner.restore(
            storage.path, trainable, resume_errored=retry, storage_filesystem=storage.filesystem
        )
        results = list(tuner.get_results())
        if not results:
            raise RuntimeError("no trial had begun")
    except (RuntimeError, EOFError, ValueError, pickle.UnpicklingError):
        storage.set_aside()
        return None
    scheduler = tuner._local_tuner._tune_config.scheduler = _scheduler(plan)
    if isinstance(scheduler, Halving):
        scheduler.earlier = {os.path.basename(result.path): _saved_stages(result) for result in results}
    return tuner


def _saved_stages(result: tune.Result) -> list[dict[str, float]]:
    """Those after the last checkpoint will be repeated, and judged then."""
    saved = max((metrics["stage"] for _, metrics in result.best_checkpoints or ()), default=0)
    rows = [] if result.metrics_dataframe is None else result.metrics_dataframe.to_dict("records")
    return [row for row in rows if row["stage"] <= saved]


def _domain(space: Space) -> Any:
    return DOMAINS[space.kind](space.values)


def _searcher(plan: SweepPlan) -> Any:
    options = plan.options
    if options.searcher == "random":
        return BasicVariantGenerator(random_state=options.search_seed, max_concurrent=options.concurrent or 0)
    import optuna
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return OptunaSearch(seed=options.search_seed)


def _scheduler(plan: SweepPlan) -> Any:
    if plan.options.scheduler == "asha":
        return Halving(time_attr="stage", max_t=plan.options.stages + 1, grace_period=1, reduction_factor=2)
    if plan.options.scheduler == "none":
        return Plain()
    mutable = plan.mutable()
    ranges = {name: space.values for name, space in mutable.items() if space.kind in RANGES}
    return Breeding(
        time_attr="training_iteration",
        perturbation_interval=1,
        hyperparam_mutations={
            name: _domain(space) if name in ranges else space.values for name, space in mutable.items()
        },
        custom_explore_fn=lambda new: (
            new | {name: min(max(new[name], low), high) for name, (low, high) in ranges.items()}
        ),
        log_config=False,
        synch=True,  # Trials are compared at equal shares of their budgets.
    )


def _outcome(result: tune.Result, measures: list[str]) -> Outcome:
    frame, last, objective = result.metrics_dataframe, result.metrics or {}, measures[0]
    columns = ["steps", "seconds", *(name for name in measures if name == objective or name in last)]
    history = frame[columns].to_dict("records") if frame is not None and objective in frame else []
    if objective in last:  # The file of results may lag behind Tune's own record, or repeat a resumed stage.
        history = [
            *{row["steps"]: row for row in history if row["steps"] < last["steps"]}.values(),
            {name: last[name] for name in columns},
        ]
    status = (
        f"failed: {last_line(result.error)}"
        if result.error
        else "complete"
        if last.get("complete")
        else "stopped"
    )
    settings = {
        name: value.item() if hasattr(value, "item") else value
        for name, value in (result.config or {}).items()
    }
    return Outcome(os.path.basename(result.path), settings, status, history)

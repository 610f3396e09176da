"""Runs a sweep's search on Ray Tune."""

import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.experiment.config_parser import _create_trial_from_spec, _make_parser
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, PopulationBasedTraining
from ray.tune.search import SearchAlgorithm

from rllib_parse.rllib.algorithm import read_from
from rllib_parse.rllib.cluster import variables
from rllib_parse.rllib.nodes import NodeWait, has_other_nodes, require_room
from rllib_parse.runs.data import RunData
from rllib_parse.runs.launcher import fit
from rllib_parse.runs.pickles import check_checkpoint
from rllib_parse.runs.resolving import train_options
from rllib_parse.runs.sweeps.drawing import OptunaDraws, RandomDraws, domain
from rllib_parse.runs.sweeps.record import RUNNING, SearchRecord, Storage, TrialRecord
from rllib_parse.runs.sweeps.search_space import RANGES, SweepPlan
from rllib_parse.runs.sweeps.trials import (
    LOST_NODE_RETRIES,
    MOST_WAITING_TRIALS,
    TRAINING_MEASURES,
    NodeWatch,
    Progress,
    Start,
    Trial,
    last_line,
    trial_bundles,
)


class _Trials(SearchAlgorithm):
    """Gives Tune the trials that are under way, and then new ones."""

    def __init__(self, plan: SweepPlan, record: SearchRecord) -> None:
        draws = OptunaDraws if plan.options.searcher == "optuna" else RandomDraws
        self.record, self.draws, self.most = record, draws(plan, record.trials), plan.options.concurrent
        self.waiting, self.live = [one for one in record.trials if one.status == RUNNING], set[str]()

    @property
    def total_samples(self) -> int:
        return len(self.waiting) + max(0, self.draws.total - len(self.record.trials))

    def add_configurations(self, experiments: Any) -> None:
        self.spec = experiments[0].spec

    def next_trial(self) -> Any:
        trials = self.record.trials
        if not self.total_samples:
            return self.set_finished()
        if len(self.live) == self.most:
            return None
        if not self.waiting:
            trials.append(TrialRecord(name=f"trial{len(trials):03d}", settings=self.draws.after(trials)))
        own = self.waiting.pop(0) if self.waiting else trials[-1]
        self.live.add(own.name)
        spec = self.spec | {"config": dict(own.settings)}
        return _create_trial_from_spec(spec, _make_parser(), trial_id=own.name, experiment_tag=own.name)

    def on_trial_complete(self, trial_id: str, *_: Any, **__: Any) -> None:
        self.live.discard(trial_id)


class _Recorder(tune.Callback):
    def __init__(self, record: SearchRecord, storage: Storage, measures: list[str]) -> None:
        self.record, self.storage = record, storage
        self.kept = ["stage", "progress", "steps", "seconds", *measures, *TRAINING_MEASURES]
        self.began = time.monotonic() - record.seconds

    def _of(self, trial: Any) -> TrialRecord:
        return next(one for one in self.record.trials if one.name == trial.trial_id)

    def save(self) -> None:
        self.record.seconds = time.monotonic() - self.began
        self.storage.write_record(self.record)

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict, **_: Any) -> None:
        record = self._of(trial)
        record.settings = {
            name: value.item() if hasattr(value, "item") else value for name, value in trial.config.items()
        }
        if "untrained" in result:
            record.history = [
                {"stage": 0, "progress": 0.0, "steps": 0, "seconds": 0.0, **result["untrained"]}
            ]
        row = {name: result[name] for name in self.kept if name in result}
        record.history = [*(earlier for earlier in record.history if earlier["steps"] < row["steps"]), row]

    def on_checkpoint(self, iteration: int, trials: list, trial: Any, checkpoint: Any, **_: Any) -> None:
        own = self._of(trial)
        own.checkpoint, own.saved_stages = (
            checkpoint.path.removeprefix(f"{self.storage.path}/"),
            len(own.history),
        )
        self.save()

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
        self._of(trial).status = "complete" if trial.last_result.get("complete") else "stopped"
        self.save()

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
        cause = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
        self._of(trial).status = f"failed: {last_line(RuntimeError(cause))}"
        self.save()


class _ResumedASHA(ASHAScheduler):
    """It is told of the earlier trials, or it would measure the new ones against none."""

    earlier: tuple[TrialRecord, ...] = ()

    def set_search_properties(self, *arguments: Any, **keywords: Any) -> bool:
        is_set = super().set_search_properties(*arguments, **keywords)
        for record in self.earlier:
            self.on_trial_add(None, trial := SimpleNamespace(trial_id=record.name))
            for result in record.history:
                self.on_trial_result(None, trial, result)
        return is_set


def checked_starts(record: SearchRecord, storage: Storage, trust_pickle: bool) -> dict[str, Start]:
    """By name, the checkpoint that each trial under way goes on from. Its later stages will be repeated."""
    starts = {}
    for own in (one for one in record.trials if one.status == RUNNING):
        own.history = own.history[: own.saved_stages]
        if own.checkpoint:
            starts[own.name] = start = Start(
                f"{storage.path}/{own.checkpoint}", storage.filesystem, trust_pickle
            )
            with read_from(start.path, start.filesystem) as folder:
                check_checkpoint(folder, trust_pickle)
    return starts


def search(
    plan: SweepPlan,
    materials: dict[str, RunData],
    storage: Storage,
    record: SearchRecord,
    starts: dict[str, Start],
) -> None:
    """Runs the trials that `record` lacks or has under way, and adds them to it."""
    options, trials, recorder = plan.options, _Trials(plan, record), _Recorder(record, storage, plan.measures)
    seconds_left = options.minutes and 60 * options.minutes - record.seconds
    if trials.total_samples and (seconds_left is None or seconds_left > 0):
        first = next(plan.probes())
        wait = NodeWait(trial_bundles(plan, first), "one trial", train_options(first).wait_minutes)
        is_cluster = has_other_nodes()
        retries = options.retries
        if retries is None:
            retries = LOST_NODE_RETRIES if is_cluster else 0
        place = storage.for_new_trials()
        recorder.save()
        trainable = tune.with_resources(
            tune.with_parameters(Trial, plan=plan, materials=materials, starts=starts),
            lambda settings: tune.PlacementGroupFactory(trial_bundles(plan, settings)),
        )
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                metric=plan.measures[0],
                mode="max" if plan.metrics.higher_is_better else "min",
                search_alg=trials,
                scheduler=_scheduler(plan, record),
                time_budget_s=seconds_left,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.trial_id,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=place.name,
                storage_path=place.parent,
                storage_filesystem=place.filesystem,
                checkpoint_config=_kept_checkpoints(plan),
                failure_config=tune.FailureConfig(max_failures=retries),
                callbacks=[recorder, Progress(plan.measures[0]), NodeWatch(wait)],
                verbose=0,
            ),
        )
        # A searcher learns more if few trials wait, but a cluster grows only for those that do.
        waiting = (options.concurrent or MOST_WAITING_TRIALS) if is_cluster else 1
        with variables({"TUNE_MAX_PENDING_TRIALS_PG": str(waiting)}):
            fit(tuner, storage.path)
    for own in record.trials:  # The time has run out.
        own.status = "stopped" if own.status == RUNNING else own.status
    recorder.save()


def await_room(plan: SweepPlan, record: SearchRecord) -> None:
    """Returns once the cluster has room for any one trial, if the search has trials left to run."""
    remaining = _Trials(plan, record).total_samples
    copies = min(remaining, plan.options.concurrent or MOST_WAITING_TRIALS)
    for settings in plan.probes() if remaining else ():
        require_room(trial_bundles(plan, settings), "one trial", train_options(settings).wait_minutes, copies)


def _kept_checkpoints(plan: SweepPlan) -> tune.CheckpointConfig:
    """Each trial keeps its best `keep_checkpoints` by validation, and Tune keeps its latest too."""
    count = train_options(next(plan.probes())).keep_checkpoints
    return tune.CheckpointConfig(
        num_to_keep=None if count == "all" or plan.options.scheduler == "pbt" else count,
        checkpoint_score_attribute=plan.measures[0],
        checkpoint_score_order="max" if plan.metrics.higher_is_better else "min",
        checkpoint_frequency=1,
    )


def _scheduler(plan: SweepPlan, record: SearchRecord) -> Any:
    if plan.options.scheduler == "asha":
        asha = _ResumedASHA(
            time_attr="stage", max_t=plan.options.stages + 1, grace_period=1, reduction_factor=2
        )
        asha.earlier = tuple(record.trials)
        return asha
    if plan.options.scheduler == "none":
        return FIFOScheduler()
    mutable = plan.mutable()
    ranges = {name: space.values for name, space in mutable.items() if space.kind in RANGES}
    return PopulationBasedTraining(
        time_attr="stage",
        perturbation_interval=1,
        hyperparam_mutations={
            name: domain(space) if name in ranges else space.values for name, space in mutable.items()
        },
        custom_explore_fn=lambda new: (
            new | {name: min(max(new[name], low), high) for name, (low, high) in ranges.items()}
        ),
        log_config=False,
        synch=True,  # Trials are compared at equal shares of their budgets.
    )

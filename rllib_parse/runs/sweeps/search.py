"""Runs a sweep's trials on Ray Tune, and keeps their record up to date so that the search can resume."""

import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.experiment import Experiment, Trial
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, PopulationBasedTraining, TrialScheduler
from ray.tune.search import SearchAlgorithm

from rllib_parse.rllib.algorithm import local_copy_of
from rllib_parse.rllib.cluster import variables
from rllib_parse.rllib.nodes import has_other_nodes
from rllib_parse.runs.data import RunData
from rllib_parse.runs.launcher import MAX_PENDING_TRIALS, last_line, launch
from rllib_parse.runs.pickles import check_checkpoint
from rllib_parse.runs.resolving import train_options
from rllib_parse.runs.sweeps.drawing import OptunaDraws, RandomDraws, tune_domain
from rllib_parse.runs.sweeps.record import RUNNING, SearchRecord, Storage, TrialRecord
from rllib_parse.runs.sweeps.search_space import RANGES, SweepPlan
from rllib_parse.runs.sweeps.trials import TRAINING_MEASURES, ResumePoint, SweepTrainable, trial_resources
from rllib_parse.utils.types import Results, Settings


class RecordedSearch(SearchAlgorithm):
    """Gives Tune the record's unfinished trials, and then new ones, which it adds to the record.

    It is a `SearchAlgorithm` because Tune refuses a `Searcher` under population-based training. A `Searcher`
    also cannot choose its trials' ids, by which ASHA recognizes a resumed trial.
    """

    def __init__(self, plan: SweepPlan, record: SearchRecord) -> None:
        draws_class = OptunaDraws if plan.options.searcher == "optuna" else RandomDraws
        self.record = record
        self.draws = draws_class(plan, record.trials)
        self.max_concurrent = plan.options.concurrent
        self.to_resume = [trial for trial in record.trials if trial.status == RUNNING]
        self.live_ids: set[str] = set()

    @property
    def total_samples(self) -> int:
        """The number of trials that have yet to be given to Tune."""
        return len(self.to_resume) + max(0, self.draws.total - len(self.record.trials))

    def add_configurations(self, experiments: list[Experiment]) -> None:
        self.experiment_spec = experiments[0].spec

    def next_trial(self) -> Trial | None:
        if not self.total_samples:
            self.set_finished()
            return None
        if len(self.live_ids) == self.max_concurrent:
            return None
        trial = self.to_resume.pop(0) if self.to_resume else self._draw_trial()
        self.live_ids.add(trial.name)
        spec = self.experiment_spec
        return Trial(
            spec["run"],
            config=dict(trial.settings),
            trial_id=trial.name,
            experiment_tag=trial.name,
            trial_name_creator=spec["trial_name_creator"],
            trial_dirname_creator=spec["trial_dirname_creator"],
            storage=spec["storage"],
            checkpoint_config=spec["checkpoint_config"],
            max_failures=spec["max_failures"],
        )

    def _draw_trial(self) -> TrialRecord:
        trials = self.record.trials
        trials.append(TrialRecord(name=f"trial{len(trials):03d}", settings=self.draws.after(trials)))
        return trials[-1]

    def on_trial_complete(self, trial_id: str, result: Results | None = None, error: bool = False) -> None:
        self.live_ids.discard(trial_id)


class _Recorder(tune.Callback):
    """Copies what trials report into the record, and saves it whenever a trial checkpoints or ends."""

    def __init__(self, record: SearchRecord, storage: Storage, measures: list[str]) -> None:
        self.record = record
        self.storage = storage
        self.history_keys = ["stage", "progress", "steps", "seconds", *measures, *TRAINING_MEASURES]
        self.began_at = time.monotonic() - record.seconds

    def _record_of(self, trial: Trial) -> TrialRecord:
        return next(record for record in self.record.trials if record.name == trial.trial_id)

    def save(self) -> None:
        self.record.seconds = time.monotonic() - self.began_at
        self.storage.write_record(self.record)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: Results, **_: object
    ) -> None:
        record = self._record_of(trial)
        # Population-based training may have changed the settings, to NumPy's numbers.
        record.settings = {
            name: value.item() if hasattr(value, "item") else value for name, value in trial.config.items()
        }
        if "untrained" in result:
            record.history = [
                {"stage": 0, "progress": 0.0, "steps": 0, "seconds": 0.0, **result["untrained"]}
            ]
        row = {name: result[name] for name in self.history_keys if name in result}
        # A trial that was restored from a checkpoint repeats its later stages.
        earlier_rows = [earlier for earlier in record.history if earlier["steps"] < row["steps"]]
        record.history = [*earlier_rows, row]

    def on_checkpoint(
        self, iteration: int, trials: list[Trial], trial: Trial, checkpoint: tune.Checkpoint, **_: object
    ) -> None:
        record = self._record_of(trial)
        record.checkpoint = checkpoint.path.removeprefix(f"{self.storage.path}/")
        record.saved_stages = len(record.history)
        self.save()

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **_: object) -> None:
        self._record_of(trial).status = "complete" if trial.last_result.get("complete") else "stopped"
        self.save()

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: object) -> None:
        traceback = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
        self._record_of(trial).status = f"failed: {last_line(RuntimeError(traceback))}"
        self.save()


class _ResumedASHA(ASHAScheduler):
    """ASHA that first replays the recorded trials, so that a resumed search compares new trials with them."""

    earlier_trials: tuple[TrialRecord, ...] = ()

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        # Results can be replayed only once Tune has passed the metric here.
        is_set = super().set_search_properties(metric, mode, **spec)
        for record in self.earlier_trials:
            trial = SimpleNamespace(trial_id=record.name)
            self.on_trial_add(None, trial)
            for result in record.history:
                self.on_trial_result(None, trial, result)
        return is_set


def rewind_unfinished(record: SearchRecord, storage: Storage, trust_pickle: bool) -> dict[str, ResumePoint]:
    """Cuts each unfinished trial's history back to its checkpoint, and returns those checkpoints by name.

    Raises `InputError` if a checkpoint is damaged or unsafe.
    """
    resume_points = {}
    for trial in record.trials:
        if trial.status != RUNNING:
            continue
        trial.history = trial.history[: trial.saved_stages]
        if trial.checkpoint:
            path = f"{storage.path}/{trial.checkpoint}"
            with local_copy_of(path, storage.filesystem) as folder:
                check_checkpoint(folder, trust_pickle)
            resume_points[trial.name] = ResumePoint(path, storage.filesystem, trust_pickle)
    return resume_points


def wait_for_room(plan: SweepPlan, record: SearchRecord) -> None:
    """Blocks until the cluster has room for any one trial, if the search has trials left to run."""
    remaining = RecordedSearch(plan, record).total_samples
    if not remaining:
        return
    copies = min(remaining, plan.options.concurrent or MAX_PENDING_TRIALS)
    for settings in plan.probes():
        trial_resources(plan, settings).wait_for_room(copies)


def search(
    plan: SweepPlan,
    data_by_key: dict[str, RunData],
    storage: Storage,
    record: SearchRecord,
    resume_points: dict[str, ResumePoint],
) -> None:
    """Runs the trials that `record` lacks or has not finished, and adds their results to it."""
    options = plan.options
    search_algorithm = RecordedSearch(plan, record)
    recorder = _Recorder(record, storage, plan.measures)
    seconds_left = 60 * options.minutes - record.seconds if options.minutes else None
    if search_algorithm.total_samples and (seconds_left is None or seconds_left > 0):
        experiment = storage.for_new_trials()
        recorder.save()
        tune_config = tune.TuneConfig(
            metric=plan.measures[0],
            mode=_tune_mode(plan),
            search_alg=search_algorithm,
            scheduler=_scheduler(plan, record),
            time_budget_s=seconds_left,
            trial_name_creator=lambda trial: trial.trial_id,
            trial_dirname_creator=lambda trial: trial.trial_id,
        )
        run_config = tune.RunConfig(
            name=experiment.name,
            storage_path=experiment.parent,
            storage_filesystem=experiment.filesystem,
            checkpoint_config=_checkpoint_config(plan),
            callbacks=[recorder],
        )
        # A searcher learns more if few trials are pending, but a cluster grows only for those that are.
        max_pending = (options.concurrent or MAX_PENDING_TRIALS) if has_other_nodes() else 1
        with variables({"TUNE_MAX_PENDING_TRIALS_PG": str(max_pending)}):
            launch(
                tune.with_parameters(
                    SweepTrainable, plan=plan, data_by_key=data_by_key, resume_points=resume_points
                ),
                tune_config,
                run_config,
                resources_of=lambda drawn: trial_resources(plan, plan.settings(drawn)),
                first_config=plan.active(plan.first_values),
                metric=plan.measures[0],
                output=storage.path,
                retries=options.retries,
            )
    for trial in record.trials:
        if trial.status == RUNNING:  # The search has run out of time.
            trial.status = "stopped"
    recorder.save()


def _tune_mode(plan: SweepPlan) -> str:
    return "max" if plan.metrics.higher_is_better else "min"


def _checkpoint_config(plan: SweepPlan) -> tune.CheckpointConfig:
    """Has each trial save every stage, and keep its best `keep_checkpoints` by validation and its latest."""
    count = train_options(next(plan.probes())).keep_checkpoints
    return tune.CheckpointConfig(
        num_to_keep=None if count == "all" or plan.options.scheduler == "pbt" else count,
        checkpoint_score_attribute=plan.measures[0],
        checkpoint_score_order=_tune_mode(plan),
        checkpoint_frequency=1,
    )


def _scheduler(plan: SweepPlan, record: SearchRecord) -> TrialScheduler:
    if plan.options.scheduler == "pbt":
        return _population_based_training(plan)
    if plan.options.scheduler == "none":
        return FIFOScheduler()
    asha = _ResumedASHA(time_attr="stage", max_t=plan.options.stages + 1, grace_period=1, reduction_factor=2)
    asha.earlier_trials = tuple(record.trials)
    return asha


def _population_based_training(plan: SweepPlan) -> PopulationBasedTraining:
    """Builds the scheduler that perturbs the mutable settings after each stage, within their ranges."""
    mutable = plan.mutable()
    ranges = {name: space.values for name, space in mutable.items() if space.kind in RANGES}

    def clip_to_ranges(settings: Settings) -> Settings:
        return settings | {name: min(max(settings[name], low), high) for name, (low, high) in ranges.items()}

    return PopulationBasedTraining(
        time_attr="stage",
        perturbation_interval=1,
        hyperparam_mutations={
            name: tune_domain(space) if name in ranges else space.values for name, space in mutable.items()
        },
        custom_explore_fn=clip_to_ranges,
        log_config=False,
        synch=True,  # Trials are compared at equal shares of their budgets.
    )

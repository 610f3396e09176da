"""The training loop: builds a run's algorithm, trains it with checkpoints, and tests it."""

import json
import math
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, TypedDict

from ray.exceptions import RayError

from rllib_parse.core.abilities import ChoosesOnValidation
from rllib_parse.core.run_files import BEST_CHECKPOINT, CHECKPOINTS, POLICY_FOLDER, RESULTS, SENTENCES
from rllib_parse.evaluation.agents import evaluate_on_tests, evaluate_policy
from rllib_parse.nn.interface import Model
from rllib_parse.rllib import cluster
from rllib_parse.rllib.algorithm import ParsingAlgorithm
from rllib_parse.rllib.workers import MAX_CONSECUTIVE_FAILURES, remote_error_message
from rllib_parse.runs.build import build_config
from rllib_parse.runs.data import RunData, wanted_splits
from rllib_parse.runs.folder import RunFolder
from rllib_parse.runs.logs import RunLogs
from rllib_parse.runs.pickles import restore
from rllib_parse.runs.resolving import RunSpec
from rllib_parse.runs.resources import claim_resources
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import SCRATCH, json_text, naming, reading, write_text
from rllib_parse.utils.interrupts import Interrupted, deferring_stop_signals
from rllib_parse.utils.progress import say
from rllib_parse.utils.types import Results

MANY_PADDED_ROWS = 256  # With more rows than this in each observation, the run advises on --padding.


class Run(NamedTuple):
    """A run that is ready to train: its folder is locked, its options are resolved and its data is read."""

    folder: RunFolder
    spec: RunSpec
    run_data: RunData
    watcher: Callable[[Results], None] | None  # Called with the result of each iteration.
    trust_pickle: bool


def train_and_test(run: Run) -> Results:
    """Trains and tests a run. If it loses a remote learner, it restarts from its last checkpoint."""
    failures = Counter[int]()  # By the step at which the attempt began.
    while True:
        with _start_algorithm(run) as (algorithm, logs):
            first_step = algorithm.counters.steps
            try:
                _train_to_budget(run, algorithm, logs)
                return _test_and_record(run, algorithm, logs)
            except RayError as error:
                if not algorithm.has_lost_a_learner():
                    raise
                failures[first_step] += 1
                if failures[first_step] == MAX_CONSECUTIVE_FAILURES:
                    raise InputError(
                        f"a learner was lost {MAX_CONSECUTIVE_FAILURES} times in a row. "
                        f"The last error: {remote_error_message(error)}"
                    ) from error
                warn(
                    "a learner was lost, so training goes back to the last checkpoint. "
                    f"{remote_error_message(error)}"
                )


def _train_to_budget(run: Run, algorithm: ParsingAlgorithm, logs: RunLogs) -> None:
    """Trains until the budget is spent. At a signal, it ends the round, saves, and raises `Interrupted`."""
    keeper = CheckpointKeeper(run, algorithm, logs)
    if algorithm.progress < 1:
        (run.folder.path / RESULTS).unlink(missing_ok=True)
    with deferring_stop_signals() as stop:
        algorithm.should_stop = stop.is_set
        if run.spec.options.validations and algorithm.progress == 0:
            _validate_untrained(algorithm, logs)
        while algorithm.progress < 1 and not stop.is_set():
            result = algorithm.train()
            logs.add(result, algorithm.ended_episodes)
            keeper.after_iteration(result)
            if run.watcher:
                run.watcher(result)
        keeper.save()
    if stop.is_set():
        raise Interrupted(
            f"Saved at step {algorithm.counters.steps:,}. Continue with --out {run.folder.path} --resume"
        )


@contextmanager
def _start_algorithm(run: Run) -> Iterator[tuple[ParsingAlgorithm, RunLogs]]:
    """Yields the algorithm, restored from the latest checkpoint if there is one, and the run's logs.

    Ray is started if the run needs it. All three are shut down when the block ends.
    """
    options = run.spec.options
    with ExitStack() as stack:
        stack.enter_context(cluster.quiet_logs())
        checkpoints = run.folder.checkpoints()
        config = build_config(run.spec, run.run_data)
        if options.remote_learners or config.num_env_runners or options.address:
            stack.enter_context(cluster.local_ray(options.cpus, options.address))
        else:
            stack.enter_context(cluster.ray_on_demand(options.cpus))
        claim_resources(config, options)
        say(f"{'Resuming' if checkpoints else 'Training'} {_describe(run)}")
        algorithm = config.build_algo()
        stack.callback(algorithm.stop)
        _advise_on_padding(algorithm.current_model())
        if checkpoints:
            with naming(checkpoints[-1]):
                restore(algorithm, checkpoints[-1], run.trust_pickle)
        run.folder.record(options, algorithm.policy())
        logs = RunLogs(run.folder.path, algorithm.counters.steps, run.spec.metrics)
        stack.callback(logs.close)
        yield algorithm, logs


def _describe(run: Run) -> str:
    """Returns a line that names the algorithm, the model, the budget and the task."""
    options, task = run.spec.options, run.run_data.task
    has_vectors = bool(getattr(options, "vectors", None))
    model = run.spec.model_options.describe(has_vectors)
    [budget] = [f"{limit:,} {unit}" for unit, limit in options.budget._asdict().items() if limit is not None]
    track = f" (track {options.track})" if options.track else ""
    return f"{options.algo} with {model} for {budget}: {task.name}{track}, {task.training_size}"


def _advise_on_padding(model: Model) -> None:
    """Suggests `--padding batch` for a wrapped RLlib model whose observations have many padded rows."""
    if getattr(model, "trims", True):
        return
    rows = getattr(model, "boxes")["action_mask"].shape[0]  # noqa: B009 - Only wrapped models have it.
    if rows > MANY_PADDED_ROWS:
        say(
            f"Each observation is padded to {rows:,} rows. If the model does not depend on their number, "
            "--padding batch trains it many times faster"
        )


def _validate_untrained(algorithm: ParsingAlgorithm, logs: RunLogs) -> None:
    """Begins the logs with a row for step 0, so that the learning curve shows all that was learned."""
    validation = algorithm.validate(to_the_end=False)
    if not validation:
        return
    logs.add({"steps": 0, "episodes": 0, "seconds": 0.0, "validated": True, **validation}, [])
    score = validation.get(f"validation_{logs.objective}")
    if score is not None:
        qualifier = "about " if validation["validation_unfinished"] else ""
        say(f"Before training, validation {logs.objective.replace('_', ' ')} is {qualifier}{score:.2f}")


def _test_and_record(run: Run, algorithm: ParsingAlgorithm, logs: RunLogs) -> Results:
    """Evaluates the trained policy, writes its results and its learning curve, and returns the results."""
    options, path = run.spec.options, run.folder.path
    family, policy, counters = options.family, algorithm.policy(), algorithm.counters
    track = family.track_named(options.track)
    split = wanted_splits(options)[-1]

    tuned_options = family.chosen_options(policy) if isinstance(family, ChoosesOnValidation) else {}
    if tuned_options:
        policy.episode_options = policy.episode_options.model_copy(update=tuned_options)
        policy.save(path / POLICY_FOLDER)

    if track and track.tests and options.test:
        results = evaluate_on_tests(policy, track)
    else:
        results = evaluate_policy(policy, split)
    results.update(tuned_options, cues=policy.model_options.uses_cues)
    if track:
        results["track"] = options.verdict
    results["training"] = {
        "steps": counters.steps,
        "episodes": counters.episodes,
        "seconds": counters.seconds,
    }
    write_text(path / SENTENCES, json.dumps(results.records))
    write_text(path / RESULTS, json_text(results))

    baseline_scores = {
        f"{name} ({split})": scores[logs.objective]
        for name, scores in reversed(results["baselines"].items())
        if name != "oracle" and scores.get(logs.objective) is not None
    }
    logs.draw_curve(f"{options.algo} with {results['agent']} on {results['name']}", baseline_scores)
    results["run"] = str(path)
    return results


class BestCheckpoint(TypedDict):
    """The contents of `checkpoints/best`."""

    checkpoint: str  # The name of its folder.
    objective: str
    score: float  # On validation.


class CheckpointKeeper:
    """Saves a run's checkpoints, and keeps the latest `keep_checkpoints` and the best by validation."""

    def __init__(self, run: Run, algorithm: ParsingAlgorithm, logs: RunLogs) -> None:
        self.folder = run.folder
        self.options = run.spec.options
        self.metrics = run.spec.metrics
        self.algorithm = algorithm
        self.logs = logs
        self._best_file = run.folder.path / CHECKPOINTS / BEST_CHECKPOINT
        self._best = self._read_best()
        self._saved_at = -math.inf

    def _read_best(self) -> BestCheckpoint | None:
        """Returns the stored best, unless there is none or its checkpoint has been deleted."""
        if not self._best_file.exists():
            return None
        with reading(self._best_file) as data:
            best = json.loads(data)
        return best if best and (self._best_file.parent / best["checkpoint"]).exists() else None

    def after_iteration(self, result: Results) -> None:
        """Saves if it is time to, or if these weights are, or may prove to be, the best so far."""
        objective = self.metrics.objective
        score = result.get(f"validation_{objective}") if result["validated"] else None
        if score is not None and self._beats_best(score):
            # A validation in the background is of an earlier checkpoint, which was saved when it began.
            name = self.folder.checkpoint_path(result["validation_at"]).name
            self.save(BestCheckpoint(checkpoint=name, objective=objective, score=score))
        elif (
            self.algorithm.validating_at == result["steps"]
            or (result["validated"] and self.options.keep_checkpoints == "all")
            or time.monotonic() - self._saved_at >= self.options.checkpoint_seconds
        ):
            self.save()

    def save(self, new_best: BestCheckpoint | None = None) -> None:
        """Writes the logs, a checkpoint and the policy, and removes the checkpoints that are not kept."""
        self.logs.flush()
        self.folder.save_checkpoint(self.algorithm.counters.steps, self.algorithm.save_checkpoint)
        self.algorithm.policy().save(self.folder.path / POLICY_FOLDER)
        if new_best:
            write_text(self._best_file, json.dumps(new_best) + "\n")
            self._best = new_best
        self._remove_old()
        self._saved_at = time.monotonic()

    def _beats_best(self, score: float) -> bool:
        """Returns whether the score is the best so far. A tie goes to the later, longer trained weights."""
        if not self._best:
            return True
        return score >= self._best["score"] if self.metrics.higher_is_better else score <= self._best["score"]

    def _remove_old(self) -> None:
        count = self.options.keep_checkpoints
        if count == "all":
            return
        spared = {self._best["checkpoint"]} if self._best else set()
        if self.algorithm.validating_at is not None:
            spared.add(self.folder.checkpoint_path(self.algorithm.validating_at).name)
        for checkpoint in self.folder.checkpoints()[: -int(count)]:
            if checkpoint.name not in spared:
                # It is renamed first, so that an interruption cannot leave half a checkpoint.
                shutil.rmtree(checkpoint.rename(checkpoint.with_name(SCRATCH + checkpoint.name)))

"""Builds a run's algorithm on Ray, trains it with checkpoints, and tests it.

Decides when a run saves a checkpoint, and which ones it keeps.
"""

import json
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ray.exceptions import RayError

from rllib_parse.core.abilities import ChoosesOnValidation
from rllib_parse.core.run_files import BEST_CHECKPOINT, CHECKPOINTS, POLICY_FOLDER, RESULTS, SENTENCES
from rllib_parse.evaluation.agents import evaluate_on_tests, evaluate_policy
from rllib_parse.rllib import cluster
from rllib_parse.rllib.algorithm import ParsingAlgorithm
from rllib_parse.rllib.workers import MOST_LOSSES, cause_of
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.data import RunData, wanted_splits
from rllib_parse.runs.folder import RunFolder
from rllib_parse.runs.logs import RunLogs
from rllib_parse.runs.options import TrainOptions
from rllib_parse.runs.pickles import restore
from rllib_parse.runs.resolving import model_part
from rllib_parse.runs.resources import claim_resources
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import SCRATCH, json_text, naming, reading, write_text
from rllib_parse.utils.interrupts import Interrupted, noting_stops
from rllib_parse.utils.progress import say


class CheckpointKeeper:
    """Keeps the latest `keep_checkpoints`, and the best by validation, which `checkpoints/best` names."""

    def __init__(
        self, algorithm: ParsingAlgorithm, folder: RunFolder, logs: RunLogs, options: TrainOptions
    ) -> None:
        self.algorithm, self.folder, self.logs, self.options = algorithm, folder, logs, options
        self.metrics = options.family.metrics_on(options.track)
        self._best_file = folder.path / CHECKPOINTS / BEST_CHECKPOINT
        self._best: dict[str, Any] = {}
        if self._best_file.exists():
            with reading(self._best_file) as data:
                self._best = json.loads(data)
        if self._best and not (folder.path / CHECKPOINTS / self._best["checkpoint"]).exists():
            self._best = {}
        self._saved_at = -float("inf")

    def after_iteration(self, result: dict[str, Any]) -> None:
        """Saves if it is time to, or if these weights are, or may prove to be, the best so far."""
        score = result.get(f"validation_{self.metrics.objective}") if result["validated"] else None
        is_best = score is not None and self._beats_best(score)
        if (
            is_best
            or self.algorithm.validating_at == result["steps"]
            or (result["validated"] and self.options.keep_checkpoints == "all")
            or time.monotonic() - self._saved_at >= self.options.checkpoint_seconds
        ):
            # A validation in the background is of an earlier checkpoint, which was saved when it began.
            name = self.folder.checkpoint_path(result["validation_at"]).name if is_best else None
            self.save(
                {"checkpoint": name, "objective": self.metrics.objective, "score": score} if name else None
            )

    def save(self, new_best: dict[str, Any] | None = None) -> None:
        algorithm, folder = self.algorithm, self.folder
        self.logs.flush()
        folder.save_checkpoint(algorithm.counters.steps, algorithm.save_checkpoint)
        algorithm.policy().save(folder.path / POLICY_FOLDER)
        if new_best:
            write_text(self._best_file, json.dumps(new_best) + "\n")
            self._best = new_best
        self._remove_old()
        self._saved_at = time.monotonic()

    def _beats_best(self, score: float) -> bool:
        """Of two that tie, the later has had more training."""
        if not self._best:
            return True
        return score >= self._best["score"] if self.metrics.higher_is_better else score <= self._best["score"]

    def _remove_old(self) -> None:
        if (count := self.options.keep_checkpoints) == "all":
            return
        spared = {self._best.get("checkpoint")}
        if (steps := self.algorithm.validating_at) is not None:
            spared.add(self.folder.checkpoint_path(steps).name)
        for old in self.folder.checkpoints()[: -int(count)]:
            if old.name not in spared:
                shutil.rmtree(old.rename(old.with_name(SCRATCH + old.name)))


MANY_ROWS = 256


def learn_and_test(
    folder: RunFolder,
    options: TrainOptions,
    materials: RunData,
    watcher: Callable[..., None] | None,
    trust_pickle: bool,
) -> dict[str, Any]:
    """Trains and tests a run. If it loses a remote learner, it goes on from its last checkpoint."""
    losses = Counter[int]()  # By the steps that the attempt began at.
    while True:
        with _started(folder, options, materials, trust_pickle) as (algorithm, logs):
            first_step = algorithm.counters.steps
            try:
                _learn(algorithm, folder, logs, options, watcher)
                return _test_and_record(algorithm, folder, logs, wanted_splits(options)[-1], options)
            except RayError as error:
                if not algorithm.has_lost_a_learner():
                    raise
                losses[first_step] += 1
                if losses[first_step] == MOST_LOSSES:
                    raise InputError(
                        f"a learner was lost {MOST_LOSSES} times in a row. The last error: {cause_of(error)}"
                    ) from error
                warn(f"a learner was lost, so training goes back to the last checkpoint. {cause_of(error)}")


@contextmanager
def _started(
    folder: RunFolder, options: TrainOptions, materials: RunData, trust_pickle: bool
) -> Iterator[tuple[ParsingAlgorithm, RunLogs]]:
    """The algorithm, built on a running Ray and restored from any checkpoint, and its logs."""
    with ExitStack() as stack:
        stack.enter_context(cluster.quiet_logs())
        checkpoints = folder.checkpoints()
        config = algorithm_config(options, *materials)
        if options.remote_learners or config.num_env_runners or options.address:
            stack.enter_context(cluster.local_ray(options.cpus, options.address))
        else:
            stack.enter_context(cluster.ray_on_demand(options.cpus))
        claim_resources(config, options)
        say(_plan_of(options, materials, checkpoints))
        algorithm = config.build_algo()
        stack.callback(algorithm.stop)
        _advise_on_padding(algorithm.current_model())
        if checkpoints:
            with naming(checkpoints[-1]):
                restore(algorithm, checkpoints[-1], trust_pickle)
        folder.record(options, algorithm.policy())
        logs = RunLogs(folder.path, algorithm.counters.steps, options.family.metrics_on(options.track))
        stack.callback(logs.close)
        yield algorithm, logs


def _plan_of(options: TrainOptions, materials: RunData, checkpoints: list[Path]) -> str:
    agent = model_part(options).describe(bool(getattr(options, "vectors", None)))
    [budget] = [f"{limit:,} {unit}" for unit, limit in options.budget._asdict().items() if limit is not None]
    track = f" (track {options.track})" if options.track else ""
    task = f"{materials.task.name}{track}, {materials.task.training_size}"
    return f"{'Resuming' if checkpoints else 'Training'} {options.algo} with {agent} for {budget}: {task}"


def _advise_on_padding(model: Any) -> None:
    if not getattr(model, "trims", True) and (rows := model.boxes["action_mask"].shape[0]) > MANY_ROWS:
        say(
            f"Each observation is padded to {rows:,} rows. If the model does not depend on their number, "
            "--padding batch trains it many times faster"
        )


def _learn(
    algorithm: ParsingAlgorithm,
    folder: RunFolder,
    logs: RunLogs,
    options: TrainOptions,
    watcher: Callable[..., None] | None,
) -> None:
    keeper = CheckpointKeeper(algorithm, folder, logs, options)
    if algorithm.progress < 1:
        (folder.path / RESULTS).unlink(missing_ok=True)
    with noting_stops() as stop:
        # A first signal lets the round end and be saved.
        algorithm.should_stop = stop.is_set
        if options.validations and algorithm.progress == 0:
            _validate_untrained(algorithm, logs)
        while algorithm.progress < 1 and not stop.is_set():
            result = algorithm.train()
            logs.add(result, algorithm.ended_episodes)
            keeper.after_iteration(result)
            if watcher:
                watcher(result)
        keeper.save()
    if stop.is_set():
        raise Interrupted(
            f"Saved at step {algorithm.counters.steps:,}. Continue with --out {folder.path} --resume"
        )


def _validate_untrained(algorithm: ParsingAlgorithm, logs: RunLogs) -> None:
    """Begins the logs with a row for step 0, so that the learning curve shows all that was learned."""
    if not (validation := algorithm.validate(to_the_end=False)):
        return
    logs.add({"steps": 0, "episodes": 0, "seconds": 0.0, "validated": True, **validation}, [])
    if (score := validation.get(f"validation_{logs.objective}")) is not None:
        hedge = "about " if validation["validation_unfinished"] else ""
        say(f"Before training, validation {logs.objective.replace('_', ' ')} is {hedge}{score:.2f}")


def _test_and_record(
    algorithm: ParsingAlgorithm, folder: RunFolder, logs: RunLogs, split: str, options: TrainOptions
) -> dict[str, Any]:
    counters, policy, track = (
        algorithm.counters,
        algorithm.policy(),
        options.family.track_named(options.track),
    )
    family = options.family
    if chosen := family.chosen_options(policy) if isinstance(family, ChoosesOnValidation) else {}:
        policy.episode_options = policy.episode_options.model_copy(update=chosen)
        policy.save(folder.path / POLICY_FOLDER)
    if track and track.tests and options.test:
        results = evaluate_on_tests(policy, track)
    else:
        results = evaluate_policy(policy, split)
    results.update(chosen, cues=policy.model_options.uses_cues)
    results.update({"track": options.verdict} if track else {})
    results["training"] = {
        "steps": counters.steps,
        "episodes": counters.episodes,
        "seconds": counters.seconds,
    }
    write_text(folder.path / SENTENCES, json.dumps(results.records))
    write_text(folder.path / RESULTS, json_text(results))
    baselines = reversed(results["baselines"].items())
    levels = {name: own.get(logs.objective) for name, own in baselines if name != "oracle"}
    logs.draw_curve(
        f"{options.algo} with {results['agent']} on {results['name']}",
        {f"{name} ({split})": level for name, level in levels.items() if level is not None},
    )
    results["run"] = str(folder.path)
    return results

"""Trains one run from start to finish, or on from its last checkpoint."""

import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rllib_parse.core.errors import InputError
from rllib_parse.core.files import StrPath, json_text, naming, reading, write_text
from rllib_parse.core.registry import built_in_names
from rllib_parse.core.run_files import RESULTS
from rllib_parse.evaluation.agents import evaluate_policy
from rllib_parse.models.policy import POLICY_FOLDER, Policy, load_policy
from rllib_parse.training.config.files import read_config
from rllib_parse.training.config.options import RunOptions, TrainOptions, overridden, train_options
from rllib_parse.training.runs.curriculum import stage_folder, stage_settings, with_inherited_shape
from rllib_parse.training.runs.data import RunData, read_run_data, wanted_splits
from rllib_parse.training.runs.folder import RunFolder, locked
from rllib_parse.training.runs.logs import RunLogs

if TYPE_CHECKING:
    from rllib_parse.training.engine.algorithm import ParsingAlgorithm

Watcher = Callable[[dict[str, Any]], None]


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, and has been saved."""


def train(
    config: StrPath | None = None,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    watcher: Watcher | None = None,
    materials: RunData | None = None,
    **flags: object,
) -> dict[str, Any]:
    """Trains an agent, saves the run in `out`, and returns its results beside the baselines'.

    `config` is a YAML file or a named configuration, and the keywords (the options of the command)
    override it. `watcher` is given each iteration's result. With `materials`, no corpus is read.
    """
    if resume and not out:
        raise InputError("--resume needs the run's folder as --out")
    folder = RunFolder(Path(out or f"runs/{time.strftime('%Y%m%d-%H%M%S')}").expanduser())
    if is_resumed := resume and folder.holds_run():  # The family decides what the other options mean.
        flags = {"env": folder.options().get("env", built_in_names()[0])} | flags
    given = overridden(read_config(config, flags) if config else {}, flags)
    options = train_options(given)
    if is_resumed:
        options = resumed_options(folder, options, given)
        # A checkpoint's weights hold its word vectors, so their file is not needed again.
        if folder.checkpoints():
            materials = RunData(folder.task())
        else:
            materials = read_run_data(options, folder.task() if folder.has_policy() else None)
    else:
        folder.check_free()
        options = train_options(with_inherited_shape(given))
        materials = materials or read_run_data(options)
    if options.curriculum and not folder.checkpoints():
        materials = materials._replace(start=_train_stages(folder, options, materials, watcher))

    with _started(folder, options, materials) as (algorithm, logs):
        _learn(algorithm, folder, logs, options.checkpoint_seconds, watcher)
        return _test_and_record(algorithm, folder, logs, wanted_splits(options)[-1], options)


def _train_stages(
    folder: RunFolder, options: TrainOptions, materials: RunData, watcher: Watcher | None
) -> Policy:
    """Trains the stages that are not finished, and returns the last one's policy."""
    from rllib_parse.training.engine.cluster import local_ray, quiet_logs
    from rllib_parse.training.runs.build import algorithm_config

    stages = stage_settings(options, folder.path)
    with quiet_logs():
        algorithm_config(options, *materials)  # Any fault shows now, and not hours later.
        for own in (train_options(settings | {"init_from": None}) for settings in stages):
            algorithm_config(own, *read_run_data(own))
        with local_ray(options.cpus, options.address), locked(folder.path):
            folder.record(options)
            for number, settings in enumerate(stages, 1):
                stage = stage_folder(folder.path, number)
                if not (stage / RESULTS).exists():
                    try:
                        train(out=stage, resume=True, watcher=watcher, **settings)
                    except Interrupted:
                        raise Interrupted(
                            f"Saved in stage {number}. Continue with --out {folder.path} --resume"
                        ) from None
    return load_policy(stage)


def resumed_options(folder: RunFolder, options: TrainOptions, given: dict[str, Any]) -> TrainOptions:
    stored = train_options(folder.options())
    # The run that it starts from may have moved, and matters only until the first checkpoint.
    free = {*RunOptions.model_fields, *["init_from"] * bool(stored.init_from)}
    for name in [name for name in type(options).model_fields if name in given and name not in free]:
        if getattr(options, name) not in (getattr(stored, name), None):
            raise InputError(
                f"{folder.path} was started with {name}={getattr(stored, name)!r}. On --resume only the "
                "budget and the resources may change"
            )
    changes = {name: given[name] for name in given.keys() & free}
    # The cluster that a run began on is seldom there to go back to.
    return train_options(overridden(stored.model_dump() | {"address": None}, changes))


@contextmanager
def _started(
    folder: RunFolder, options: TrainOptions, materials: RunData
) -> Iterator[tuple["ParsingAlgorithm", RunLogs]]:
    """The algorithm, built on a running Ray and restored from any checkpoint, and its logs."""
    from rllib_parse.training.engine.cluster import local_ray, quiet_logs
    from rllib_parse.training.runs.build import algorithm_config, resolved
    from rllib_parse.training.runs.resources import claim_resources

    with ExitStack() as stack:
        stack.enter_context(quiet_logs())
        checkpoints = folder.checkpoints()
        config = algorithm_config(options, *materials)
        stack.enter_context(local_ray(options.cpus, options.address))
        claim_resources(config, options)
        stack.enter_context(locked(folder.path))
        algorithm = config.build_algo()
        stack.callback(algorithm.stop)
        if checkpoints:
            _restore(algorithm, checkpoints[-1])
        folder.record(resolved(options, config), algorithm.policy())
        logs = RunLogs(folder.path, algorithm.counters.steps, options.family.metrics)
        stack.callback(logs.board.close)
        yield algorithm, logs


def _restore(algorithm: "ParsingAlgorithm", checkpoint: Path) -> None:
    with naming(checkpoint):
        try:
            algorithm.load_checkpoint(str(checkpoint.resolve()))
        except Exception:
            for path in sorted(checkpoint.rglob("*state.pkl")):  # RLlib does not say which file failed.
                with reading(path) as data:
                    pickle.loads(data)
            raise


def _learn(
    algorithm: "ParsingAlgorithm",
    folder: RunFolder,
    logs: RunLogs,
    checkpoint_seconds: float,
    watcher: Watcher | None,
) -> None:
    def save() -> None:
        logs.flush()
        folder.save_checkpoint(algorithm.counters.steps, algorithm.save_checkpoint)
        algorithm.policy().save(folder.path / POLICY_FOLDER)

    if algorithm.progress < 1:
        (folder.path / RESULTS).unlink(missing_ok=True)
    saved_at = -float("inf")
    with _catching_signals() as stop:
        algorithm.should_stop = stop.is_set
        while algorithm.progress < 1 and not stop.is_set():
            result = algorithm.train()
            logs.add(result, algorithm.ended_episodes)
            if time.monotonic() - saved_at >= checkpoint_seconds:
                save()
                saved_at = time.monotonic()
            if watcher:
                watcher(result)
        save()
    if stop.is_set():
        raise Interrupted(
            f"Saved at step {algorithm.counters.steps:,}. Continue with --out {folder.path} --resume"
        )


@contextmanager
def _catching_signals() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM lets the round end and be saved. A second stops at once."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _test_and_record(
    algorithm: "ParsingAlgorithm", folder: RunFolder, logs: RunLogs, split: str, options: TrainOptions
) -> dict[str, Any]:
    counters, results = algorithm.counters, evaluate_policy(algorithm.policy(), split)
    results["training"] = {
        "steps": counters.steps,
        "episodes": counters.episodes,
        "seconds": counters.seconds,
    }
    write_text(folder.path / RESULTS, json_text(results))
    baselines = reversed(results["baselines"].items())
    levels = {name: own.get(logs.objective) for name, own in baselines if name != "oracle"}
    logs.draw_curve(
        f"{options.algo} with {results['agent']} on {results['name']}",
        {f"{name} ({split})": level for name, level in levels.items() if level is not None},
    )
    return results | {"run": str(folder.path)}

"""`train`, the entry point for training: one run, or one run for each fold."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rllib_parse.runs.benchmark import benchmark
from rllib_parse.runs.folder import new_run_path
from rllib_parse.runs.plans import PLAN
from rllib_parse.runs.run import open_run, train_curriculum
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.types import Results


def train(
    config: StrPath | None = None,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    trust_pickle: bool = False,
    watcher: Callable[[Results], None] | None = None,
    folds: int | None = None,
    **flags: Any,
) -> Results:
    """Trains an agent, tests it, and saves the run.

    Args:
        config: A YAML file, or the name of a preset.
        out: The run's folder. By default, a new one in `runs/`.
        resume: Whether to continue the run in `out` from its last checkpoint. Only the budget and the
            resources may then change.
        trust_pickle: Whether `resume` may open a checkpoint that holds more than data, and so can run code.
        watcher: Called with the result of each training iteration. It is not called with `folds`.
        folds: If set, a run is trained for each of this many folds, as Tune trials.
        **flags: The options of `rllib-parse train`, such as `algo="ppo"`. They override `config`.

    Returns:
        The agent's results on the test split (on validation with `test=False`), with those of the
        `baselines`, the steps, episodes and seconds of `training`, and the folder as `run`. With `folds`,
        the pooled results that `benchmark` returns.

    Raises:
        InputError: If an option or a file is bad, or `out` is in use.
        KeyboardInterrupt: If a signal stops training. The run is saved first, and can be resumed.
    """
    resumes_folds = resume and out and Path(out, PLAN).expanduser().exists()
    if resume and not out:
        owner = "run's" if folds is None else "runs'"
        raise InputError(f"--resume needs the {owner} folder as --out")
    out = out or new_run_path()
    if folds is not None or resumes_folds:
        return benchmark(
            config, out=out, folds=folds, resume=resume, trust_pickle=trust_pickle, every_task=False, **flags
        )
    with open_run(out, config, flags, resume=resume, trust_pickle=trust_pickle, watcher=watcher) as run:
        from rllib_parse.runs.loop import train_and_test

        return train_and_test(train_curriculum(run))

"""`train`, as users call it: one run, or one for each fold."""

from typing import Any

from rllib_parse.core.errors import InputError
from rllib_parse.core.files import StrPath
from rllib_parse.training.runs import run
from rllib_parse.training.runs.folder import new_run_path
from rllib_parse.training.sweeps.benchmark import benchmark


def train(
    config: StrPath | None = None,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    watcher: run.Watcher | None = None,
    materials: Any = None,
    folds: int | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Trains an agent, saves the run in `out`, and returns its results beside the baselines'.

    `config` is a YAML file or a named configuration, and the keywords (the options of the command)
    override it. `watcher` is given each iteration's result. With `materials`, no corpus is read.

    With `folds`, it trains a run for each as a Tune trial, and returns their pooled results.
    """
    if folds is None:
        return run.train(config, out=out, resume=resume, watcher=watcher, materials=materials, **flags)
    if resume and not out:
        raise InputError("--resume needs the runs' folder as --out")
    return benchmark(config, out=out or new_run_path(), folds=folds, resume=resume, every_task=False, **flags)

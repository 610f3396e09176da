"""`train`, as users call it: one run, or one for each fold."""

from pathlib import Path
from typing import Any

from rllib_parse.runs import run
from rllib_parse.runs.benchmark import benchmark
from rllib_parse.runs.folder import new_run_path
from rllib_parse.runs.plans import PLAN
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath


def train(
    config: StrPath | None = None,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    trust_pickle: bool = False,
    watcher: run.Watcher | None = None,
    materials: Any = None,
    folds: int | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Trains an agent, saves the run in `out`, and returns its results beside the baselines'.

    `config` is a YAML file or a named configuration, and the keywords (the options of the command)
    override it. `watcher` is given each iteration's result. With `materials`, no corpus is read.

    With `folds`, it trains a run for each as a Tune trial, and returns their pooled results.
    `trust_pickle` lets `resume` open a checkpoint that holds more than data.
    """
    flags |= {"resume": resume, "trust_pickle": trust_pickle}
    if folds is None and not (resume and out and Path(out, PLAN).expanduser().exists()):
        return run.train(config, out=out, watcher=watcher, materials=materials, **flags)
    if resume and not out:
        raise InputError("--resume needs the runs' folder as --out")
    return benchmark(config, out=out or new_run_path(), folds=folds, every_task=False, **flags)

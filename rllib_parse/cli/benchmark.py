"""The `benchmark` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_parse.cli.flags import JsonFlag, TrustPickle, typed_flags
from rllib_parse.cli.output import print_json, print_pooled, print_text, stdout_to_stderr
from rllib_parse.cli.stopping import resumable


def benchmark(
    config: Annotated[
        str | None, typer.Argument(help="A YAML file, or a name from `rllib-parse presets`.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder of all the runs. By default, in runs/.")
    ] = None,
    runs: Annotated[int | None, typer.Option(min=1, help="The runs on each task.  [default: 5]")] = None,
    folds: Annotated[
        int | None, typer.Option(min=2, help="Use folds, on a task whose track has none.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Train only what the folder lacks.")] = False,
    trust_pickle: TrustPickle = False,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Train a configuration on every seed and fold of a track, and write one result file.

    Example: rllib-parse benchmark best --track paper --height 5 --out runs/best
    """
    from rllib_parse.runs.benchmark import benchmark as run_benchmark
    from rllib_parse.runs.folder import new_run_path

    if resume and not out:
        raise typer.BadParameter("--resume needs the runs' folder as --out")
    folder = out or new_run_path()
    with resumable(folder), stdout_to_stderr():
        results = run_benchmark(
            config,
            out=folder,
            runs=runs,
            folds=folds,
            resume=resume,
            trust_pickle=trust_pickle,
            **typed_flags(options),
        )
    if as_json:
        print_json(results)
    else:
        print_pooled(results)
        print_text(f"The result file is {results['file']}")

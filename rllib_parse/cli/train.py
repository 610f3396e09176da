import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_parse.cli.flags import Json, TrustPickle
from rllib_parse.cli.output import print_json, print_results, print_text, stdout_to_stderr
from rllib_parse.cli.stopping import resumable
from rllib_parse.core.registry import family_named
from rllib_parse.utils import progress

SAVING_SECONDS = 20  # From SIGTERM. Slurm kills after 30.


def train(
    config: Annotated[
        str | None, typer.Argument(help="A YAML file, or a name from `rllib-parse presets`.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder. By default, a new one in runs/.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the run's last checkpoint.")] = False,
    trust_pickle: TrustPickle = False,
    as_json: Json = False,
    folds: Annotated[int | None, typer.Option(min=2, help="Train and pool a run for each fold.")] = None,
    **options: object,
) -> None:
    """Train an agent, and save the run. Flags override the configuration.

    Example: rllib-parse train best --corpus open --height 5 --out runs/first
    """
    from rllib_parse.runs import entry
    from rllib_parse.runs.folder import new_run_path

    out = out if out or resume else new_run_path()
    with resumable(out, 0 if folds else SAVING_SECONDS), stdout_to_stderr(), _progress_bar() as watcher:
        results = entry.train(
            config, watcher=watcher, out=out, resume=resume, trust_pickle=trust_pickle, folds=folds, **options
        )
    if as_json:
        print_json(results)
    else:
        print_results(results)
        print_text(f"The run is in {results['run']}")


@contextmanager
def _progress_bar() -> Iterator[Callable[[dict[str, Any]], None]]:
    """Where there is no terminal, it prints a line at each validation instead."""
    with ExitStack() as stack:
        device, update = None, None

        def watch(result: dict[str, Any]) -> None:
            nonlocal device, update
            if result["device"] != device:
                device = result["device"]
                print(f"Learning on {device}", file=sys.stderr)
            line, update = _progress_line(result), update or stack.enter_context(progress.waiting("", 1))
            update(completed=result["progress"], description=line)
            if result["validated"] and not progress.is_shown():
                print(f"{result['progress']:4.0%} {line}", file=sys.stderr)

        yield watch


def _progress_line(result: dict[str, Any]) -> str:
    metrics = family_named(result["family"]).metrics
    measure = "regret" if metrics.objective == "regret" else "return"
    # A training episode that was cut counts at its worst, and validation estimates those that it cut.
    bound = "at most " if measure == "regret" else ""
    hedges = {"train": bound, "validation": "about "}
    figures = [
        f"{split} {hedge if result.get(f'{split}_unfinished') else ''}{mean:.2f}"
        for split, hedge in hedges.items()
        if (mean := result.get(f"{split}_{measure}")) is not None
    ]
    line = f"{result['steps']:,} steps; {measure}: {', '.join(figures) or 'not known yet'}"
    if unfinished := result.get("validation_unfinished"):
        line += f" ({unfinished} unfinished)"
    for name in (one.name for one in metrics.scores if one.higher_is_better is not None):
        if (score := result.get(f"validation_{name}")) is not None:
            line += f"; {name.upper() if len(name) < 10 else name.replace('_', ' ')} {score:.2f}"
    return line

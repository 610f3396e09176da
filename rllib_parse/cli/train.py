import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_parse.cli.flags import Json, with_flags
from rllib_parse.cli.output import print_json, print_results, stdout_to_stderr
from rllib_parse.training.options import TrainOptions


@with_flags(TrainOptions)
def train(
    config: Annotated[str | None, typer.Argument(help="A YAML file or a named configuration.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder. By default, a new one in runs/.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the run's last checkpoint.")] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train an agent, and save the run. Flags override the configuration.

    Example: rllib-parse train --corpus open --height 4 --algo ppo --steps 50000 --out runs/first
    """
    results = train_with_progress(config, out=out, resume=resume, **options)
    if as_json:
        print_json(results)
    else:
        print_results(results)
        print(f"The run is in {results['run']}")


def train_with_progress(config: str | None, **keywords: Any) -> dict[str, Any]:
    from rllib_parse.training import run

    try:
        with stdout_to_stderr(), _progress_bar() as watcher:
            return run.train(config, watcher=watcher, **keywords)
    except KeyboardInterrupt as interrupt:
        print(f"Stopped. {interrupt}", file=sys.stderr)
        raise typer.Exit(130) from None


@contextmanager
def _progress_bar() -> Iterator[Callable[[dict[str, Any]], None]]:
    """Where there is no terminal, it prints a line at each validation instead."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (
        BarColumn(bar_width=16),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal, refresh_per_second=2) as bar:
        task = bar.add_task("starting", total=1)
        device = None

        def watch(result: dict[str, Any]) -> None:
            nonlocal device
            if result["device"] != device:
                device = result["device"]
                console.out(f"Learning on {device}", highlight=False)
            regrets = {split: result.get(f"{split}_regret") for split in ("train", "validation")}
            shown = ", ".join(
                f"{split} {regret:.2f}" for split, regret in regrets.items() if regret is not None
            )
            line = f"{result['steps']:,} steps; regret: {shown or 'no episode has ended'}"
            for name in ("f1", "uas", "las"):
                if (accuracy := result.get(f"validation_{name}")) is not None:
                    line += f"; {name.upper()} {accuracy:.2f}"
            bar.update(task, completed=result["progress"], description=line)
            if bar.disable and result["validated"]:
                print(f"{result['progress']:4.0%} {line}", file=sys.stderr)

        yield watch

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_parse.cli.flags import Groups, Json, fields_of
from rllib_parse.cli.output import print_json, print_results, stdout_to_stderr
from rllib_parse.core.family import Family
from rllib_parse.core.family_options import FamilyOptions
from rllib_parse.core.registry import family_named
from rllib_parse.training.config import learning
from rllib_parse.training.config.options import AgentOptions, RunOptions


def flag_groups(family: Family) -> Groups:
    return {
        f"The task, for --env {family.name}": fields_of(FamilyOptions, family.task_options),
        "Episodes": fields_of(family.episode_options),
        "The model": fields_of(family.model_options, family.vector_options),
        "The agent": fields_of(AgentOptions),
        "Learning (unset options take the algorithm's default)": fields_of(learning.CommonLearningOptions),
        "PPO and A2C": fields_of(learning.PolicyGradientOptions),
        "DQN": fields_of(learning.QLearningOptions),
        "LOLS and DAgger": fields_of(learning.SearchOptions),
        "Budget and resources (these may change on --resume)": fields_of(RunOptions),
    }


def train(
    config: Annotated[str | None, typer.Argument(help="A YAML file or a named configuration.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder. By default, a new one in runs/.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the run's last checkpoint.")] = False,
    as_json: Json = False,
    **options: object,
) -> None:
    """Train an agent, and save the run. Flags override the configuration.

    For another family's flags: rllib-parse train --env NAME --help
    Example: rllib-parse train --corpus open --height 4 --algo ppo --steps 50000 --out runs/first
    """
    results = train_with_progress(config, out=out, resume=resume, **options)
    if as_json:
        print_json(results)
    else:
        print_results(results)
        print(f"The run is in {results['run']}")


def train_with_progress(config: str | None, **keywords: Any) -> dict[str, Any]:
    from rllib_parse.training.runs import run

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
            line = _progress_line(result)
            bar.update(task, completed=result["progress"], description=line)
            if bar.disable and result["validated"]:
                print(f"{result['progress']:4.0%} {line}", file=sys.stderr)

        yield watch


def _progress_line(result: dict[str, Any]) -> str:
    metrics = family_named(result["family"]).metrics
    measure = "regret" if metrics.objective == "regret" else "return"
    means = {split: result.get(f"{split}_{measure}") for split in ("train", "validation")}
    shown = ", ".join(f"{split} {mean:.2f}" for split, mean in means.items() if mean is not None)
    line = f"{result['steps']:,} steps; {measure}: {shown or 'no episode has ended'}"
    for name in metrics.score_names:
        if (score := result.get(f"validation_{name}")) is not None:
            line += f"; {name.upper()} {score:.2f}"
    return line

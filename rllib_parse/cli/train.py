"""The `train` command with its progress bar, and `presets`, which lists the configurations that it takes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from rllib_parse.cli.flags import JsonFlag, Track, TrustPickle, typed_flags
from rllib_parse.cli.output import print_document, print_json, print_results, print_text, stdout_to_stderr
from rllib_parse.cli.stopping import resumable
from rllib_parse.core.registry import family_named
from rllib_parse.runs import presets as listing
from rllib_parse.utils import progress
from rllib_parse.utils.types import Results

SAVING_SECONDS = 20  # The time allowed for saving after SIGTERM. Slurm kills a job after 30.


def presets(
    name: Annotated[str | None, typer.Argument(help="Print this one, as `train` would find it.")] = None,
    env: Annotated[str | None, typer.Option(help="The family. By default, all are listed.")] = None,
    track: Track = None,
    height: Annotated[int | None, typer.Option(help="The height of the trees.")] = None,
    corpus: Annotated[str | None, typer.Option(help="The corpus.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the named configurations, or print one.

    A name can have several files. `train` takes the one for its track, height or corpus, if there is one.

    Example: rllib-parse presets best --track paper --height 5
    """
    if name:
        flags = {"env": env, "track": track, "height": height, "corpus": corpus}
        text = listing.preset_text(name, **{key: value for key, value in flags.items() if value})
        if as_json:
            print_json({"name": name, "yaml": text})
        else:
            print_document(text)
        return
    rows = listing.presets(env)
    if as_json:
        print_json(rows)
        return
    for family in dict.fromkeys(row["env"] for row in rows):
        print_text(f"--env {family}")
        for row in rows:
            if row["env"] == family:
                print_text(f"  {row['name']:<14}{row['for']:<16}{row['summary']}")


def train(
    config: Annotated[
        str | None, typer.Argument(help="A YAML file, or a name from `rllib-parse presets`.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder. By default, a new one in runs/.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the run's last checkpoint.")] = False,
    trust_pickle: TrustPickle = False,
    as_json: JsonFlag = False,
    folds: Annotated[int | None, typer.Option(min=2, help="Train and pool a run for each fold.")] = None,
    **options: object,
) -> None:
    """Train an agent, and save the run. Flags override the configuration.

    Example: rllib-parse train best --corpus open --height 5 --out runs/first
    """
    from rllib_parse.runs import entry
    from rllib_parse.runs.folder import new_run_path

    if not (out or resume):
        out = new_run_path()
    with resumable(out, 0 if folds else SAVING_SECONDS), stdout_to_stderr(), _progress_bar() as watcher:
        results = entry.train(
            config,
            watcher=watcher,
            out=out,
            resume=resume,
            trust_pickle=trust_pickle,
            folds=folds,
            **typed_flags(options),
        )
    if as_json:
        print_json(results)
    else:
        print_results(results)
        print_text(f"The run is in {results['run']}")


@contextmanager
def _progress_bar() -> Iterator[Callable[[Results], None]]:
    """Yields a watcher that shows a progress bar or, without a terminal, prints each validation."""
    with ExitStack() as stack:
        device = None
        update_bar = None

        def watch(result: Results) -> None:
            nonlocal device, update_bar
            if result["device"] != device:
                device = result["device"]
                print(f"Learning on {device}", file=sys.stderr)
            line = _progress_line(result)
            if update_bar is None:  # The bar appears with the first result, after start-up's messages.
                update_bar = stack.enter_context(progress.waiting("", 1))
            update_bar(completed=result["progress"], description=line)
            if result["validated"] and not progress.is_shown():
                print(f"{result['progress']:4.0%} {line}", file=sys.stderr)

        yield watch


def _progress_line(result: Results) -> str:
    """Returns an iteration's steps, its regret or return, and the family's validation scores."""
    metrics = family_named(result["family"]).metrics
    measure = "regret" if metrics.objective == "regret" else "return"
    # A truncated training episode counts at its worst, and validation estimates those that it truncated.
    qualifiers = {"train": "at most " if measure == "regret" else "", "validation": "about "}
    figures = []
    for split in ("train", "validation"):
        mean = result.get(f"{split}_{measure}")
        if mean is not None:
            qualifier = qualifiers[split] if result.get(f"{split}_unfinished") else ""
            figures.append(f"{split} {qualifier}{mean:.2f}")
    line = f"{result['steps']:,} steps; {measure}: {', '.join(figures) or 'not known yet'}"
    if unfinished := result.get("validation_unfinished"):
        line += f" ({unfinished} unfinished)"
    for score in metrics.scores:
        value = result.get(f"validation_{score.name}")
        if value is not None and score.higher_is_better is not None:
            label = score.name.upper() if len(score.name) < 10 else score.name.replace("_", " ")
            line += f"; {label} {value:.2f}"
    return line

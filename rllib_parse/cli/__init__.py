"""The command line. Each command imports what it needs only when it runs, so that --help is quick."""

import sys
import warnings
from typing import Any

import typer

from rllib_parse.cli import evaluate, export, parse, stats, train
from rllib_parse.errors import DivergedError, InputError, InputWarning

app = typer.Typer(
    help="Left-corner chart parsing environments for reinforcement learning, on Ray RLlib.",
    epilog="Example: rllib-parse train --height 4 --out runs/first",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (stats.stats, train.train, evaluate.evaluate, parse.parse, export.export):
    app.command()(command)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if issubclass(category, InputWarning):
        print(f"warning: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="rllib-parse")
        except (InputError, DivergedError) as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(1)

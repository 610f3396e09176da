"""The command line. Each command imports what it needs only when it runs, so that --help is quick."""

import atexit
import gc
import io
import logging
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand

from rllib_parse.utils import progress
from rllib_parse.utils.errors import DivergedError, InputError, InputWarning, escaped

TRAINING_COMMANDS = ("train", "benchmark", "reproduce")
# Each is the function of that name, in the module of that name. If it takes a family's options, the module's
# `flag_groups` says which.
COMMANDS = {
    "stats": "Describe a task, and play its baselines.",
    "train": "Train an agent, and save the run.",
    "presets": "List the named configurations, or print one.",
    "evaluate": "Play a saved agent over a split, beside the baselines.",
    "checkpoints": "Score every checkpoint of a run, as a table and a curve.",
    "parse": "Show the tree and the steps for your own sentences.",
    "translate": "Show what an agent says after each word of your sentences.",
    "read": "Write the effort at each word of your stimuli.",
    "view": "Write a page that steps through one sentence.",
    "study": "Test a reader against people's reading.",
    "export": "Write a policy fit to publish.",
    "sweep": "Search settings on Ray Tune, and test the winner.",
    "benchmark": "Train every seed and fold of a track, and write one result file.",
    "compare": "Give the paired differences between agents.",
    "reproduce": "Train the paper's 15 agents.",
    "report": "Write the paper's tables and figure for any runs.",
}


class GroupedHelp(TyperCommand):
    """Lists the flags under the titles of their groups."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
                groups.setdefault(title, []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _app(arguments: list[str]) -> typer.Typer:
    """Only the command that is called is loaded. The others need just their line in the list."""
    app = typer.Typer(
        help="Parsing environments for reinforcement learning, on Ray RLlib.",
        epilog="Example: rllib-parse train best --out runs/first",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    called = next((word for word in arguments if word in COMMANDS), None)
    for name, summary in COMMANDS.items():
        command, settings = _load(name, arguments) if name == called else (lambda: None, {})
        app.command(name, cls=GroupedHelp, short_help=summary, **settings)(command)
    return app


def _load(name: str, arguments: list[str]) -> tuple[Callable[..., None], dict[str, Any]]:
    """The command, and its settings for Typer."""
    from rllib_parse.cli.flags import chosen_family, with_family_flags

    module = import_module(f"{__name__}.{name}")
    command = getattr(module, name)
    if name in TRAINING_COMMANDS:
        from rllib_parse.cli.train_flags import MORE_HELP, with_training_flags

        return with_training_flags(command, arguments, getattr(module, "LEFT_OUT", ())), {
            "epilog": MORE_HELP,
            "context_settings": {"help_option_names": ["--help", "--help-all"]},
        }
    if groups := getattr(module, "flag_groups", None):
        return with_family_flags(command, groups, chosen_family(arguments)), {}
    return command, {}


def _warning_printer() -> Callable[..., None]:
    """Each of our warnings is shown once. Other libraries' are not the user's concern."""
    shown = set()

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        if issubclass(category, InputWarning) and str(message) not in shown:
            shown.add(str(message))
            print(escaped(f"warning: {message}"), file=sys.stderr)

    return show


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # The process is ours.
        arguments = sys.argv[1:]
        # Importing torch and RLlib makes a million objects that stay. Scanning them again and again, and
        # once more at exit, took a fifth of a short run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' words may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It takes an empty file for a fault.
    with warnings.catch_warnings():
        warnings.showwarning = _warning_printer()
        try:
            _app(arguments)(arguments, prog_name="rllib-parse")
        except (InputError, DivergedError, OSError) as error:
            progress.clear()
            print(escaped(f"error: {error}"), file=sys.stderr)
            sys.exit(1)
        finally:
            progress.clear()

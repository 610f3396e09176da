"""The `rllib-parse` command line: the list of commands, and the entry point.

Only the command that is called is loaded, and it imports torch, Ray and Numba only when it runs, so that
--help is quick.
"""

import atexit
import gc
import io
import logging
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import typer
from typer.core import TyperCommand

from rllib_parse.utils import progress
from rllib_parse.utils.errors import DivergedError, InputError, InputWarning, escaped


class CommandEntry(NamedTuple):
    """Where a command is defined, and its line in the list of commands.

    The module, in this package, has a function with the command's name, whose docstring is its help. If the
    command takes a family's options as flags, the module's `FLAG_GROUPS` says which, under the same name.
    """

    module: str
    summary: str


COMMANDS = {
    "stats": CommandEntry("results", "Describe a task, and play its baselines."),
    "train": CommandEntry("train", "Train an agent, and save the run."),
    "presets": CommandEntry("train", "List the named configurations, or print one."),
    "evaluate": CommandEntry("results", "Play a saved agent over a split, beside the baselines."),
    "checkpoints": CommandEntry("results", "Score every checkpoint of a run, as a table and a curve."),
    "parse": CommandEntry("sentences", "Show the tree and the steps for your own sentences."),
    "translate": CommandEntry("sentences", "Show what an agent says after each word of your sentences."),
    "read": CommandEntry("reading", "Write the effort at each word of your stimuli."),
    "view": CommandEntry("reading", "Write a page that steps through one sentence."),
    "study": CommandEntry("reading", "Test a reader against people's reading."),
    "export": CommandEntry("results", "Write a policy fit to publish."),
    "sweep": CommandEntry("experiments", "Search settings on Ray Tune, and test the winner."),
    "benchmark": CommandEntry(
        "experiments", "Train every seed and fold of a track, and write one result file."
    ),
    "compare": CommandEntry("results", "Give the paired differences between agents."),
    "reproduce": CommandEntry("experiments", "Train the paper's 15 agents."),
    "report": CommandEntry("results", "Write the paper's tables and figure for any runs."),
}
# These take every option of a run as a flag. Their help omits those in their module's `LEFT_OUT`.
TRAINING_COMMANDS = ("train", "benchmark", "reproduce")


def main(arguments: list[str] | None = None) -> None:
    """Runs one command, and exits. A fault in the user's input is one line on standard error, and status 1.

    With no `arguments`, it reads `sys.argv` and assumes that it has the process to itself.
    """
    if arguments is None:
        arguments = sys.argv[1:]
        # Importing torch and RLlib makes a million long-lived objects. With the default settings, the garbage
        # collector spends a fifth of a short run on scanning them, repeatedly and once more at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' words may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It logs an empty file as a fault.
    with warnings.catch_warnings():
        warnings.showwarning = _warning_printer()
        try:
            _build_app(arguments)(arguments, prog_name="rllib-parse")
        except (InputError, DivergedError, OSError) as error:
            progress.clear()
            print(escaped(f"error: {error}"), file=sys.stderr)
            sys.exit(1)
        finally:
            progress.clear()


class GroupedHelp(TyperCommand):
    """A command whose help lists the flags under the titles of their groups."""

    # These are Click's classes, whose module depends on the version of Typer.
    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
                groups.setdefault(title, []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _build_app(arguments: list[str]) -> typer.Typer:
    """Builds the application. Commands that `arguments` do not call are stubs with only their summary."""
    app = typer.Typer(
        help="Parsing environments for reinforcement learning, on Ray RLlib.",
        epilog="Example: rllib-parse train best --out runs/first",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    called = next((word for word in arguments if word in COMMANDS), None)
    for name, entry in COMMANDS.items():
        if name == called:
            _add_command(app, name, arguments)
        else:
            app.command(name, short_help=entry.summary)(lambda: None)
    return app


def _add_command(app: typer.Typer, name: str, arguments: list[str]) -> None:
    """Imports a command, gives it the flags that are generated from options, and adds it to `app`."""
    from rllib_parse.cli.flags import with_family_flags

    entry = COMMANDS[name]
    module = import_module(f"{__name__}.{entry.module}")
    command = getattr(module, name)
    epilog, context_settings = None, None
    if name in TRAINING_COMMANDS:
        from rllib_parse.cli.train_flags import HELP_FLAGS, MORE_HELP, with_training_flags

        command = with_training_flags(command, arguments, getattr(module, "LEFT_OUT", {}).get(name, ()))
        epilog = MORE_HELP
        context_settings = {"help_option_names": list(HELP_FLAGS)}
    elif groups_of := getattr(module, "FLAG_GROUPS", {}).get(name):
        command = with_family_flags(command, groups_of, arguments)
    app.command(
        name, cls=GroupedHelp, short_help=entry.summary, epilog=epilog, context_settings=context_settings
    )(command)


def _warning_printer() -> Callable[..., None]:
    """Returns a `warnings.showwarning` that prints each `InputWarning` once, and drops all other warnings."""
    shown = set()

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        if issubclass(category, InputWarning) and str(message) not in shown:
            shown.add(str(message))
            print(escaped(f"warning: {message}"), file=sys.stderr)

    return show
